"""Real processes. Each costs seconds to start, so one run goes through every kind of end."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
from mlflow import MlflowClient

from bench.running.execute import execute
from bench.running.options import Options
from bench.running.runner import Runner
from bench.runs import folder as files
from bench.runs.lock import is_taken
from tests.running.tiny import SETTINGS, bits, plan, saved_step, wait_until
from tests.tracking.stored import all_runs, curves_in_folder, curves_in_mlflow

LONGER = {"train.steps": 100}


@contextmanager
def training(folder):
    """The command, once it has taken the run some steps further."""
    settings = [f"--set={key}={value}" for key, value in (SETTINGS | LONGER).items()]
    arguments = ["demo", "--methods=randomnas", "--seeds=0", "--device=cpu", "--checkpoint-seconds=0", *settings]
    step = saved_step(folder)
    command = subprocess.Popen(
        [sys.executable, "-m", "bench.cli", "run", *arguments, f"--out={folder.parent}"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        wait_until(lambda: saved_step(folder) > step + 2 or command.poll() is not None)
        assert command.poll() is None, command.stderr.read()
        yield command
    finally:
        with suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)
        command.wait()
        command.stderr.close()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ctrl_c_and_kills_end_with_the_same_bits_and_one_mlflow_run(tmp_path):
    (spec,) = plan("randomnas", changes=LONGER)
    folder = tmp_path / "out" / spec.folder_name

    with training(folder) as command:
        os.killpg(command.pid, signal.SIGINT)
        assert b"Traceback" not in command.communicate()[1]
        assert command.returncode == 130
    client = MlflowClient(f"sqlite:///{folder.parent}/mlflow.db")
    assert [run.info.status for run in all_runs(client)] == ["KILLED"]
    assert 0 < saved_step(folder) < 100

    with training(folder) as command:
        children = psutil.Process(command.pid).children()
        command.kill()
        wait_until(lambda: all(map(has_ended, children)))
    assert not is_taken(folder)
    assert files.find_record(folder).status == "unfinished"

    def kill_the_worker(event):
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if "bench.running.worker" in child.cmdline():
                    child.kill()

    with Runner(Options(folder.parent, "cpu", progress=False)) as runner:
        assert "ended with status -9" in runner.run_one(spec, 0, kill_the_worker).error
        runner.run([spec])

    execute(spec, tmp_path / "whole")
    assert bits(folder) == bits(tmp_path / "whole")
    (run,) = all_runs(client)
    assert run.info.status == "FINISHED"
    assert curves_in_mlflow(client, run) == curves_in_folder(folder)


def test_a_run_imports_neither_mlflow_nor_optuna():
    code = "import sys, bench.running.worker, bench.running.execute; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "torch" in loaded
    assert not {"mlflow", "optuna", "ray"} & set(loaded)
