import errno
import os
from dataclasses import replace
from itertools import count

import pytest
import torch
from filelock import Timeout

from bench.experiments import folder as files
from bench.running import execute as executing
from bench.running.checkpoint import load_checkpoint, save_checkpoint
from bench.running.execute import execute
from bench.running.lock import is_taken, run_lock
from tests.running.tiny import bits, plan, saved_step


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def spec():
    return plan()[0]


@pytest.fixture(scope="module")
def uninterrupted(spec, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert execute(spec, folder)["status"] == "finished"
    return bits(folder)


def after(ticks):
    counter = count(1)
    return lambda: next(counter) >= ticks


def test_a_run_stopped_in_every_phase_ends_with_the_same_bits(spec, uninterrupted, tmp_path, monkeypatch):
    monkeypatch.setattr(executing, "PROGRESS_SECONDS", 0)
    events, stopped_in = [], []

    def is_new_phase():
        return events[-1]["phase"] not in stopped_in or (events[-1]["phase"], events[-1]["done"]) == ("training", 13)

    while execute(spec, tmp_path, events.append, is_new_phase)["status"] == "unfinished":
        stopped_in.append(events[-1]["phase"])
        assert len(stopped_in) < 5
    assert stopped_in == ["training", "training", "picking", "scoring"]
    assert [event["done"] for event in events if event["phase"] == "training"] == list(range(1, 25))
    assert bits(tmp_path) == uninterrupted


def test_a_sequence_stopped_between_turns_ends_with_the_same_bits(tmp_path):
    changes = {"forget.steps": 3, "forget.points": 1, "forget.cells": ["333133", "323132"], "forget.overlaps": [2]}
    (spec,) = plan(changes=changes, kind="forget")
    execute(spec, tmp_path / "whole")
    assert execute(spec, tmp_path / "cut", should_stop=after(2))["status"] == "unfinished"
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
    assert (result["status"], saved_step(tmp_path)) == ("unfinished", 10)
    assert "No space left" in files.read_result(tmp_path)["error"]
    execute(spec, tmp_path)
    assert bits(tmp_path) == uninterrupted


@pytest.mark.parametrize("damage", ["cut", "foreign"])
def test_a_run_with_a_bad_checkpoint_starts_again(spec, uninterrupted, tmp_path, caplog, damage):
    execute(spec, tmp_path, should_stop=after(3))
    path = tmp_path / files.CHECKPOINT
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:5000])
    else:
        state = load_checkpoint(path)
        del state["job"]["monitor"]
        save_checkpoint(path, state)
    execute(spec, tmp_path)
    assert "starts again" in caplog.text
    assert bits(tmp_path) == uninterrupted


def test_no_damaged_byte_gives_another_state(tmp_path, caplog):
    caplog.set_level("ERROR")
    path, weights = tmp_path / "checkpoint.pt", torch.arange(1.0, 9.0)
    save_checkpoint(path, {"weights": weights})
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        state = load_checkpoint(path)
        refused += state is None
        assert state is None or torch.equal(state["weights"], weights), at
    assert refused > len(whole) / 3


def test_a_finished_run_is_not_touched_even_if_its_checkpoint_is_damaged(spec, tmp_path):
    finished = files.new_result(spec) | {"status": "finished"}
    files.write_result(tmp_path, finished)
    (tmp_path / files.CHECKPOINT).write_bytes(b"damaged")
    assert execute(spec, tmp_path) == finished
    assert (tmp_path / files.CHECKPOINT).read_bytes() == b"damaged"


def test_a_run_that_is_taken_is_left_alone(spec, tmp_path):
    with run_lock(tmp_path):
        assert is_taken(tmp_path)
        with pytest.raises(Timeout):
            execute(spec, tmp_path)
    assert not is_taken(tmp_path)
    assert files.read_result(tmp_path) is None


def test_divergence_fails_the_run(tmp_path):
    result = execute(plan("randomnas", changes={"train.lr": 1e30})[0], tmp_path)
    assert result["status"] == files.read_result(tmp_path)["status"] == "failed"
    assert "Lower train.lr" in result["error"]


def test_lack_of_memory_is_named_and_does_not_count_as_failure(spec, tmp_path):
    def exhaust(event):
        raise MemoryError

    result = execute(spec, tmp_path, exhaust)
    assert (result["status"], result["error"]) == ("unfinished", "MemoryError")


def test_images_that_differ_from_the_plan_are_refused(spec, tmp_path):
    result = execute(replace(spec, data={"name": "digits", "digest": "other"}), tmp_path)
    assert result["status"] == "unfinished"
    assert "images has changed" in result["error"]
