"""The trial of a GPU's fast path. On a CPU all of it runs but the capture, and a made-up clock decides the race."""

import itertools
from dataclasses import replace

import pytest
import torch

from bench.running.execute import execute
from bench.spaces.nb201 import evaluation, replay
from bench.training import proving
from bench.training.settings import GpuSettings
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_miniatures")
SHORT = {"train.steps": 3, "train.precision": "fp64", "monitor.enabled": False, "evaluation.architectures": 2}


@pytest.fixture
def on_a_gpu(tmp_path, monkeypatch):
    folders = itertools.count()

    def run(seconds=(2, 1), method="randomnas", kind="rank", changes=SHORT, **gpu):
        """`seconds` are those of the plain path and of the fast one. Returns the notice, weights and last path."""
        readings = itertools.cycle([0, 0, seconds[0], 0, 0, seconds[1]])
        monkeypatch.setattr(proving, "perf_counter", lambda: next(readings))
        (spec,) = tiny.plan(method, changes, kind)
        spec = replace(spec, config=spec.config | {"gpu": GpuSettings(**{"compile": False} | gpu).model_dump()})
        replays.clear()
        record = execute(spec, folder := tmp_path / str(next(folders)), should_stop=lambda: replays.append(None))
        assert record.finished, record.error
        return record.notice, tiny.weights(folder), any(replays[replays.index(None) :])

    replays, forward = [], replay._Recording.forward
    monkeypatch.setattr(replay._Recording, "forward", lambda *given: replays.append(True) or forward(*given))
    return run


@pytest.mark.parametrize(("method", "kind"), [("gdas+ogl", "rank"), ("randomnas+ogl", "forget")])
def test_a_path_that_agrees_and_wins_is_taken_and_the_trial_leaves_no_trace(on_a_gpu, method, kind):
    (notice, fast, is_replayed), (_, plain, was_replayed) = (
        on_a_gpu(method=method, kind=kind, fast=each) for each in (True, False)
    )
    assert (notice, is_replayed, was_replayed) == (None, True, False)
    torch.testing.assert_close(fast, plain, rtol=0, atol=1e-9)


def fail(*_, **__):
    raise RuntimeError("operation not permitted when stream is capturing\nCUDA kernel errors might be reported later")


def stale(self, slope, positions):
    return [self.gradients.as_strided(*self.layouts[position]).clone() for position in positions]


@pytest.mark.parametrize(
    ("fault", "seconds", "reason"),
    [
        ((replay, "capture", fail), (2, 1), "raised RuntimeError: operation not permitted when stream is capturing."),
        ((replay._Recording, "backward", stale), (2, 1), "had gradients that were 100.0% off"),
        ((evaluation, "stacked_norm", lambda x, *_, batches: 9 * x), (2, 1), "scored a loss of"),
        (None, (1, 2), "took 400.0 ms a step, where the plain path took 200.0."),
    ],
    ids=["raises", "disagrees", "scores wrongly", "loses"],
)
def test_otherwise_the_run_is_the_plain_one_and_says_why(on_a_gpu, monkeypatch, fault, seconds, reason):
    _, plain, _ = on_a_gpu(fast=False)
    if fault:
        monkeypatch.setattr(*fault)
    notice, weights, is_replayed = on_a_gpu(seconds)
    assert notice.startswith(f"It takes the plain path, since the fast path {reason}")
    assert (torch.equal(weights, plain), is_replayed) == (True, False)


def test_the_rounding_of_a_deep_network_neither_fails_a_sound_path_nor_hides_a_fault(on_a_gpu, monkeypatch):
    deep = SHORT | {"train.precision": "bf16", "network.cells": 5, "train.batch_size": 32}
    # Only the trial matters, and a CPU without bf16 is slow at it.
    deep |= {"train.steps": 1, "evaluation.images": 8, "randomnas.candidates": 1}
    for steps in ("WARM_STEPS", "TIMED_STEPS"):
        monkeypatch.setattr(proving, steps, 1)
    assert on_a_gpu(changes=deep)[0] is None
    monkeypatch.setattr(replay._Recording, "backward", stale)
    assert "had gradients that were 100.0% off" in on_a_gpu(changes=deep)[0]


def test_without_a_compiler_the_graph_is_still_replayed(on_a_gpu, monkeypatch):
    monkeypatch.setattr(replay, "compile_for_each_shape", fail)
    notice, _, is_replayed = on_a_gpu(compile=True)
    assert (notice.startswith("It does without gpu.compile, since the compiled path raised"), is_replayed) == (
        True,
        True,
    )


def test_the_clock_does_not_decide_a_deterministic_run(on_a_gpu):
    assert on_a_gpu((1, 2), deterministic=True)[::2] == (None, True)
