"""An experiment whose runs take half a second, and what must be equal between two goes at a run."""

import hashlib
import json
import time

import torch

from bench.experiments.experiment import load_experiment
from bench.experiments.plan import Planner

SETTINGS = {
    "data.table": "none",
    "network.channels": 4,
    "train.batch_size": 8,
    "train.steps": 24,
    "train.precision": "fp32",
    "evaluation.architectures": 4,
    "evaluation.images": 32,
    "randomnas.candidates": 2,
    "monitor.panel": 2,
    "monitor.images": 16,
    "monitor.lag_points": 2,
    "monitor.panel_points": 2,
}


def experiment(methods="randomnas+ogl", seeds="0", changes=None):
    return load_experiment("demo").updated(methods, seeds, SETTINGS | (changes or {}))


def plan(methods="randomnas+ogl", seeds="0", changes=None, kind="rank"):
    return Planner("cpu").plan(experiment(methods, seeds, changes), kind)


def bits(folder):
    result = json.loads((folder / "result.json").read_text())
    weights = torch.load(folder / "checkpoint.pt", weights_only=True)["job"]["trainer"]["supernet"]
    return {
        "status": result["status"],
        "selected": result["selected"],
        "metrics": {k: v for k, v in result["metrics"].items() if not k.endswith(("_seconds", "memory_bytes"))},
        "weights": hashlib.sha256(b"".join(each.numpy().tobytes() for each in weights.values())).hexdigest(),
        **{path.name: path.read_text() for path in folder.glob("*.csv")},
    }


def contents(folder):
    """Of the files that are not hidden, at any depth."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and not path.parent.name.startswith("."))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def saved_step(folder):
    """The last step in curves.csv, which is written after each checkpoint."""
    lines = (folder / "curves.csv").read_text().splitlines()[1:] if (folder / "curves.csv").exists() else []
    return int(lines[-1].partition(",")[0]) if lines else 0


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.02)
