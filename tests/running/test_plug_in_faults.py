"""Plug-ins that exit, print, hang, or claim to be what they are not."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bench.experiments.plan import Planner
from bench.running.process import run_in_process
from methods.errors import UserError
from methods.registry import load_part
from tests import tiny
from tests.running.tiny import experiment, plan

FAULTY = """
import os, re, sys, time
from methods import AddOn
{top}
class Faulty(AddOn):
    def after_step(self, step):
        if self.context.step == {step}:
            {fault}
"""
METHOD = "randomnas+faulty.py:Faulty"


def write(top="", step=0, fault="pass"):
    Path("faulty.py").write_text(FAULTY.format(top=top, step=step, fault=fault))


def test_an_exit_in_the_trial_is_a_refusal(workplace):
    write(fault="sys.exit(0)")
    with pytest.raises(UserError, match="SystemExit"):
        plan(METHOD)


def test_nothing_that_a_plug_in_prints_reaches_standard_output(workplace, capfd):
    write(top="print('python'); os.write(1, b'compiled')", fault="print('step'); os.write(1, b'step')")
    plan(METHOD)
    output, errors = capfd.readouterr()
    assert (output, "python" in errors, "compiled" in errors) == ("", True, True)


def test_threads_that_load_plug_ins_give_standard_output_back(workplace, capfd):
    for number in range(4):
        Path(f"slow{number}.py").write_text(
            FAULTY.format(top=f"time.sleep({number / 50 + 0.01})", step=0, fault="pass")
        )
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(load_part, [f"slow{number}.py:Faulty" for number in range(4)]))
    os.write(1, b"the result")
    assert capfd.readouterr().out == "the result"


@pytest.mark.parametrize("where", ["top", "fault"])
def test_a_plug_in_that_hangs_before_the_run_ends_with_the_time_limit(workplace, monkeypatch, where):
    write(**{where: "time.sleep(600)"})
    monkeypatch.setattr("bench.experiments.rehearsal.PATIENCE_SECONDS", 1)
    with pytest.raises(UserError, match="past the time limit"):
        Planner("cpu", deadline=time.monotonic()).plan(experiment(METHOD))


@pytest.mark.parametrize(
    "fault", ["time.sleep(600)", "re.match('(a+)+$', 'a' * 99 + 'b')"], ids=["asleep", "no thread runs"]
)
def test_a_run_that_hangs_is_ended_when_it_should_stop_and_keeps_its_checkpoint(workplace, monkeypatch, fault):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    write(step=5, fault=f"print(chr(947)); open('hung', 'w').close(); {fault}")
    monkeypatch.setattr("bench.running.process.GRACE_SECONDS", 0.5)
    record = run_in_process(plan(METHOD)[0], Path("run"), 0, lambda event: None, Path("hung").exists)
    assert (record.status, record.error) == ("unfinished", None)
    assert "did not stop" in record.notice
    assert Path("run/checkpoint.pt").exists()
    assert "sleep" not in fault or "faulty.py" in Path("run/log.txt").read_text()


def test_a_slow_turn_is_not_taken_for_a_hang_and_standard_input_is_empty(workplace, monkeypatch):
    slow = "assert os.path.samefile('/dev/stdin', os.devnull); open('begun', 'w').close(); time.sleep(0.25)"
    write(step="self.context.step and self.context.steps > 3", fault=slow)
    monkeypatch.setattr("bench.running.process.GRACE_SECONDS", 2)
    (spec,) = plan(METHOD, changes={"forget.steps": 12, "forget.points": 1}, kind="forget")
    record = run_in_process(spec, Path("run"), 600, lambda event: None, Path("begun").exists)
    assert (record.status, record.error, record.notice) == ("unfinished", None, None)
    assert "\n12,accuracy_0," in Path("run/curves.csv").read_text()


@pytest.mark.parametrize(
    ("body", "is_accepted"),
    [
        ("def draw(self): return [(3,) * 6]", False),
        ("def after_backward(self, step): ...", False),
        ("uniform = True\n def order_images(self): ...", False),
        ("def pick(self, judge): return (3,) * 6", True),
        ("uniform = True\n def draw(self): return super().draw()", True),
    ],
)
def test_only_a_sampler_that_fixed_cells_can_stand_in_for_trains_in_turns(workplace, body, is_accepted):
    Path("mine.py").write_text(f"from methods.samplers.spos import SPOS\nclass Mine(SPOS):\n {body}")
    if is_accepted:
        assert tiny.plan("mine.py:Mine", kind="forget")[0].method == "mine.py:Mine"
    else:
        with pytest.raises(UserError, match="chooses its own"):
            tiny.plan("mine.py:Mine", kind="forget")
