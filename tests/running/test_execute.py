import errno
import os
import sys
from dataclasses import replace
from itertools import count
from unittest.mock import Mock

import pytest
import torch
from filelock import Timeout

from bench.running import execute as executing
from bench.running.execute import execute
from bench.runs import folder as files
from bench.runs.checkpoint import DamagedCheckpointError, load_checkpoint, save_checkpoint
from bench.runs.lock import is_taken, run_lock
from bench.runs.record import Record
from tests.running.tiny import bits, contents, plan, saved_step

BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def spec():
    return plan()[0]


@pytest.fixture(scope="module")
def uninterrupted(spec, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert execute(spec, folder).status == "finished"
    return bits(folder)


def after(ticks):
    counter = count(1)
    return lambda: next(counter) >= ticks


def test_a_run_stopped_in_every_phase_ends_with_the_same_bits(spec, uninterrupted, tmp_path, monkeypatch):
    monkeypatch.setattr(executing, "PROGRESS_SECONDS", 0)
    events, stopped_in = [], []

    def is_new_phase():
        return events[-1]["phase"] not in stopped_in or (events[-1]["phase"], events[-1]["done"]) == ("training", 13)

    while execute(spec, tmp_path, events.append, is_new_phase).status == "unfinished":
        stopped_in.append(events[-1]["phase"])
        assert len(stopped_in) < 5
    assert stopped_in == ["training", "training", "picking", "scoring"]
    assert [event["done"] for event in events if event["phase"] == "training"] == list(range(1, 25))
    assert bits(tmp_path) == uninterrupted


def test_a_sequence_stopped_between_turns_ends_with_the_same_bits(tmp_path):
    changes = {"forget.steps": 3, "forget.points": 1, "forget.cells": ["333133", "323132"], "forget.overlaps": [2]}
    (spec,) = plan(changes=changes, kind="forget")
    execute(spec, tmp_path / "whole")
    assert execute(spec, tmp_path / "cut", should_stop=after(2)).status == "unfinished"
    execute(spec, tmp_path / "cut")
    assert bits(tmp_path / "cut") == bits(tmp_path / "whole")


def test_a_kill_during_a_checkpoint_write_keeps_the_one_before(spec, uninterrupted, tmp_path, monkeypatch):
    execute(spec, tmp_path, should_stop=after(10))
    before = (tmp_path / files.CHECKPOINT).read_bytes()

    def die_on_the_checkpoint(descriptor):
        if os.fstat(descriptor).st_size > len(before) // 2:
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "fsync", die_on_the_checkpoint)
        patch.setattr("pathlib.Path.unlink", lambda *_, **__: None)  # a killed process tidies nothing
        execute(spec, tmp_path, should_stop=after(5))
    assert (tmp_path / files.CHECKPOINT).read_bytes() == before
    assert list(tmp_path.glob(".*.partial"))
    execute(spec, tmp_path)
    assert bits(tmp_path) == uninterrupted
    assert not list(tmp_path.glob(".*.partial"))


def test_a_full_disk_leaves_the_run_unfinished_and_resumable(spec, uninterrupted, tmp_path, monkeypatch):
    execute(spec, tmp_path, should_stop=after(10))

    def full(descriptor):
        if os.fstat(descriptor).st_size > 50_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        result = execute(spec, tmp_path)
    assert (result.status, saved_step(tmp_path)) == ("unfinished", 10)
    assert "No space left" in files.find_record(tmp_path).error
    execute(spec, tmp_path)
    assert bits(tmp_path) == uninterrupted


def test_a_damaged_checkpoint_and_record_are_kept_and_the_run_starts_again(spec, uninterrupted, tmp_path):
    execute(spec, tmp_path, should_stop=after(3))
    path = tmp_path / files.CHECKPOINT
    path.write_bytes(cut := path.read_bytes()[:5000])
    (tmp_path / files.RESULT).write_text("{")
    assert "starts again" in execute(spec, tmp_path).notice
    assert (tmp_path / "checkpoint.damaged-1.pt").read_bytes() == cut
    assert (tmp_path / "result.damaged-1.json").read_text() == "{"
    assert bits(tmp_path) == uninterrupted


@pytest.mark.parametrize(
    ("place", "error"),
    [
        ("torch.load", torch.AcceleratorError("CUDA error: unspecified launch failure")),
        ("bench.training.trainer.Trainer.load_state_dict", RuntimeError("CUDA error: unknown error")),
        ("bench.measuring.monitor.Monitor.load_state_dict", KeyError("of another version")),
    ],
)
def test_a_whole_checkpoint_that_does_not_load_is_left_for_the_next_attempt(
    spec, uninterrupted, tmp_path, monkeypatch, place, error
):
    execute(spec, tmp_path, should_stop=after(10))
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(place, Mock(side_effect=error))
        result = execute(spec, tmp_path)
    assert (result.status, contents(tmp_path)) == ("unfinished", before)
    assert "left as it is" in result.error
    events = []
    execute(spec, tmp_path, events.append)
    assert (events[0]["done"], bits(tmp_path)) == (11, uninterrupted)


def test_the_folder_of_a_newer_release_is_left_alone(spec, tmp_path):
    (tmp_path / files.RESULT).write_text('{"format": 2}')
    assert "upgrade ogl-bench" in execute(spec, tmp_path).error
    assert contents(tmp_path) == {files.RESULT: b'{"format": 2}'}


def test_a_run_is_refused_where_the_code_computes_something_else_than_was_planned(spec, tmp_path):
    edited = replace(spec, harness="edited", fingerprints=spec.fingerprints | {"method": "other"})
    assert "code of ogl-bench has changed" in execute(edited, tmp_path / "a").error
    assert execute(replace(spec, harness="reworded"), tmp_path / "b").finished


def test_no_damaged_byte_gives_another_state(tmp_path):
    path, weights = tmp_path / "checkpoint.pt", torch.arange(1.0, 9.0)
    save_checkpoint(path, {"weights": weights})
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            state = load_checkpoint(path)
        except (DamagedCheckpointError, RuntimeError):
            refused += 1
        else:
            assert torch.equal(state["weights"], weights), at
    assert refused > len(whole) / 3


def test_a_finished_run_is_not_touched_even_if_its_checkpoint_is_damaged(spec, tmp_path):
    finished = Record.begun(spec, status="finished")
    files.write_record(tmp_path, finished)
    (tmp_path / files.CHECKPOINT).write_bytes(b"damaged")
    assert execute(spec, tmp_path) == finished
    assert (tmp_path / files.CHECKPOINT).read_bytes() == b"damaged"


def test_a_run_that_is_taken_is_left_alone(spec, tmp_path):
    with run_lock(tmp_path):
        assert is_taken(tmp_path)
        with pytest.raises(Timeout):
            execute(spec, tmp_path)
    assert not is_taken(tmp_path)
    assert files.find_record(tmp_path) is None


def test_divergence_fails_the_run(tmp_path):
    result = execute(plan("randomnas", changes={"train.lr": 1e30})[0], tmp_path)
    assert result.status == files.find_record(tmp_path).status == "failed"
    assert "Lower train.lr" in result.error


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (Mock(side_effect=MemoryError), "unfinished", "MemoryError"),
        (lambda event: torch.empty(2**60, dtype=torch.uint8), "unfinished", "allocate"),
        (Mock(side_effect=torch.AcceleratorError(BUSY)), "unfinished", "busy"),
        (Mock(side_effect=RuntimeError("shapes cannot be multiplied")), "failed", "shapes"),
        (lambda event: sys.exit(), "failed", "SystemExit"),
    ],
)
def test_only_the_methods_own_faults_count_as_its_failure(spec, tmp_path, fault, status, message):
    result = execute(spec, tmp_path, fault)
    assert result.status == status
    assert message in result.error


def test_images_that_differ_from_the_plan_are_refused(spec, tmp_path):
    result = execute(replace(spec, data={"name": "digits", "digest": "other"}), tmp_path)
    assert result.status == "unfinished"
    assert "images has changed" in result.error
