import json
import math
import sys

import pytest

from bench.cli import main
from bench.running.local import LocalPool
from bench.runs import folder as files
from bench.runs.record import Record
from tests.tiny import TINY, random_table


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.json"
    random_table(path)
    return path


@pytest.fixture
def tiny(table, tmp_path):
    """Keyword arguments for `bench.ablate` and `bench.tune`."""
    return {
        "settings": TINY | {"data.table": str(table)},
        "out": tmp_path / "out",
        "device": "cpu",
        "jobs": 1,
        "mlflow": False,
        "progress": False,
    }


@pytest.fixture
def command(tiny, monkeypatch, capsys):
    """Types a command with the tiny settings, and returns its status, output and messages."""

    def typed(*words):
        settings = [word for key, value in tiny["settings"].items() for word in ("--set", f"{key}={json.dumps(value)}")]
        options = ["--out", str(tiny["out"]), "--device", "cpu", "--jobs", "1", "--no-mlflow"]
        monkeypatch.setattr(sys, "argv", ["oglbench", *words[:2], *settings, *options, *words[2:]])
        monkeypatch.setattr(sys, "path", list(sys.path))
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return typed


class Formula:
    """Stands in for training. Tau peaks at a rate of 0.05, and rates above 0.3 diverge."""

    def __init__(self):
        self.launched, self.ended = [], []
        self.before_step = lambda spec, step: None

    @staticmethod
    def tau(lr):
        return 0.8 - 0.2 * abs(math.log(lr / 0.05))

    def launch(self, spec, folder, slot, listener, should_stop):
        self.launched.append(spec)
        result, lr, curves = Record.begun(spec), spec.config["train"]["lr"], []
        files.write_record(folder, result)
        for step in range(1, 5):
            if error := self.before_step(spec, step):
                return result.updated(error=error)
            curves.append((step, "panel_tau", self.tau(lr) * step / 4))
            listener({"phase": "training", "done": step, "total": 4, "curves": curves[-1:]})
            if should_stop():
                return result
        if lr > 0.3:
            result = result.updated(status="failed", error="The loss is nan.")
        else:
            result = result.updated(status="finished", metrics={"valid_kendall_tau": self.tau(lr)})
        files.write_curves(folder, curves)
        files.write_record(folder, result)
        self.ended.append(spec)
        return result


@pytest.fixture
def formula(monkeypatch):
    formula = Formula()
    monkeypatch.setattr(LocalPool, "launch", formula.launch)
    # Nothing is trained here, so the code's fingerprint may follow the settings without a miniature for each trial.
    monkeypatch.setattr("bench.jobs.fingerprints._run_once", lambda kind, classes, settings: settings)
    monkeypatch.setattr("bench.studies.tuning.WAIT_SECONDS", 0.01)
    return formula
