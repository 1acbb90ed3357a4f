"""Runs that take a fraction of a second, done in the test's own process."""

import numpy as np
import pytest
import torch

from bench.data.images import Images, Split, load_images
from bench.experiments.experiment import load_experiment
from bench.experiments.plan import Planner
from bench.running.execute import execute
from bench.spaces.nb201.architecture import ALL
from bench.training.settings import EAGER, NetworkSettings, TrainSettings
from bench.training.trainer import Trainer, Workload
from methods.registry import BUILT_IN, load_method, load_part
from tests.spaces.default import save_trained_table, shuffled

needs_gpu = pytest.mark.gpu
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
TRAINING_PARTS = [name for name in BUILT_IN if not load_part(name).is_ranker]
TINY = {
    "data.table": "none",
    "network.channels": 4,
    "train.batch_size": 8,
    "train.steps": 12,
    "train.precision": "fp32",
    "evaluation.architectures": 8,
    "evaluation.images": 64,
    "randomnas.candidates": 3,
    "monitor.panel": 4,
    "monitor.images": 16,
    "monitor.panel_points": 3,
    "monitor.lag_points": 2,
    "monitor.lags": [1, 4],
    "forget.steps": 4,
    "forget.points": 2,
}


def plan(method="randomnas", changes=None, kind="rank", seeds=(0,)):
    return Planner("cpu").plan(load_experiment("demo").updated(method, seeds, TINY | (changes or {})), kind)


def run(out, method="randomnas", changes=None, kind="rank", seed=0, **hooks):
    spec = plan(method, changes, kind, [seed])[0]
    return execute(spec, out / spec.folder_name, **hooks).document(), out / spec.folder_name


def weights(folder):
    state = torch.load(folder / "checkpoint.pt", weights_only=True)["job"]["trainer"]["supernet"]
    return torch.cat([weight.flatten() for weight in state.values()])


def random_table(path, seed=0, count=40):
    rng = np.random.default_rng(seed)
    rows = {cell: {0: tuple(rng.uniform(10, 90, 2).tolist())} for cell in shuffled(ALL)[:count]}
    save_trained_table(path, load_images("digits"), {}, rows)
    return rows


def timeless(result):
    metrics = {key: value for key, value in result["metrics"].items() if "seconds" not in key and "memory" not in key}
    return result | {"metrics": metrics, "provenance": None}


def colour_workload(device="cpu", dtype=torch.float64):
    """Noise in three channels and float64, for comparisons with `xautodl`."""
    split = Split(np.random.default_rng(0).integers(256, size=(96, 8, 8, 3), dtype=np.uint8), np.arange(96) % 10)
    images = Images("noise", split, split, split, 10, (128.0,) * 3, (64.0,) * 3, True, 2, "")
    return Workload(images, torch.device(device), dtype)


def trainer_for(method, workload, seed=0, gpu=EAGER, **settings):
    parts = [(part.part, part.part.Settings()) for part in load_method(method)]
    return Trainer(workload, NetworkSettings(channels=4), TrainSettings(batch_size=8, **settings), parts, seed, gpu=gpu)
