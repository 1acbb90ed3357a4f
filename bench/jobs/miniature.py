"""A run in miniature: a few float64 steps on noise, whose outcome tells what the code computes.

Any change to this file's sizes or sums changes every fingerprint, and so puts all stored runs out of use.
"""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
import torch

from bench.data.images import Images, Split
from bench.data.table import Table
from bench.files import digest
from bench.jobs.forgetting import ForgettingJob
from bench.jobs.job import Inputs, Job, Outcome, Tick
from bench.jobs.ranking import RankingJob, checked_pick
from bench.jobs.truth import TruthJob
from bench.runs.settings import Sections
from bench.runs.spec import Kind, RunSpec
from bench.space.architecture import ALL, Architecture, index, to_string
from bench.training import randomness
from bench.training.trainer import Parts, Trainer
from methods.contract import Judge
from methods.errors import DivergedError

DECIMALS = 7
"""CPUs differ by 1e-12 or less in the checksum, and so at most one time in 100,000 in its seventh decimal."""
_STEPS = 16
_SIZES: Sections = {
    "network": {"channels": 2, "cells": 1},
    "train": {"epochs": 1, "steps": _STEPS, "batch_size": 8, "precision": "fp64", "threads": 1},
    "evaluation": {"architectures": 8, "images": 24, "batch_size": 12, "calibration_images": 8},
    "monitor": {"enabled": True, "images": 8, "panel": 2, "panel_points": 2, "lag_points": 1, "lags": [1]},
    "forget": {"cells": ["333133", "323132", "332433"], "steps": 4, "points": 1, "overlaps": [2]},
}
_RANKING = ("kendall_tau", "spearman", "tau_top20", "tau_equal_size", "precision_top5")
_METRICS = (
    *_RANKING,
    *(f"valid_{name}" for name in _RANKING),
    *("regret_noise", "selected_valid_accuracy", "forward_passes", "backward_passes"),
    *("forgetting_accuracy_lag1", "forgetting_loss_lag1", "peak_drop", "forgetting", "final_accuracy"),
)
"""Named, so that a further metric leaves the fingerprints alone."""
_one_at_a_time = threading.RLock()


@cache
def noise() -> Images:
    random = np.random.RandomState(0)
    splits = [Split(random.randint(256, size=(40, 8, 8, 3)).astype(np.uint8), np.arange(40) % 3) for _ in range(3)]
    return Images("noise", splits[0], splits[1], splits[2], 3, (128.0,) * 3, (64.0,) * 3, True, 1, "")


@cache
def _table() -> Table:
    random, accuracies = np.random.RandomState(0), np.full((2, len(ALL)), np.nan)
    accuracies[:, random.permutation(len(ALL))[:60]] = random.uniform(10, 90, (2, 60))
    return Table("noise", "", False, {"noise": accuracies[0]}, {"noise": accuracies[1]})


@contextmanager
def isolated(dtype: torch.dtype) -> Iterator[None]:
    """Leaves the caller's generators and torch's modes as they were. Weights are drawn in `dtype`."""
    cpu = torch.device("cpu")
    with _one_at_a_time, torch.inference_mode(False), torch.enable_grad():
        state, before, threads = randomness.global_state(cpu), torch.get_default_dtype(), torch.get_num_threads()
        torch.set_default_dtype(dtype)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(before)
            randomness.restore_globals(state, cpu)


def shrunk(config: Sections) -> Sections:
    """The shared settings that a miniature takes over, with its own sizes."""
    return {section: values | _SIZES.get(section, {}) for section, values in config.items()}


def made_up_scores(paths: Sequence[Architecture]) -> np.ndarray:
    """A judge that costs nothing, however many architectures a pick asks about."""
    return np.array([index(path) * 7919 % len(ALL) for path in paths], dtype=float)


def checksum(values: Iterable[float | None], trainer: Trainer, decimals: int = DECIMALS) -> str:
    """One rounded sum, since each number that is rounded is a chance for two CPUs to disagree."""
    weights = torch.cat([weight.detach().flatten() for weight in trainer.supernet.parameters()])
    numbers = [*(value or 0.0 for value in values), weights.sum().item(), weights.norm().item()]
    total = sum(value * (2 + math.sin(place)) for place, value in enumerate(numbers))
    return digest(f"{total:.{decimals}f}")


class _Ranking(RankingJob):
    def _opinion(self, paths: Sequence[Architecture], tick: Tick) -> np.ndarray:
        return made_up_scores(paths)

    def run(self, tick: Tick) -> Outcome:
        """Picks once more, from the whole space, and notes what the search looks at on its way."""
        outcome = super().run(tick)
        asked: set[int] = set()

        def opinion(paths: Sequence[Architecture]) -> np.ndarray:
            asked.update(map(index, paths))
            return made_up_scores(paths)

        outcome.fields["search"] = [checked_pick(self.trainer.method, Judge(opinion)), int(sum(asked))]
        return outcome


def run_miniature(kind: Kind, config: Sections, parts: Parts) -> str:
    """The checksum of a whole job: its losses, weights, scores, pick and metrics. `config` is already `shrunk`."""
    cells = [to_string((3, 2, 4, 1, 0, 3))] if kind == "truth" else []
    spec = RunSpec(kind, "", "", 0, "cpu", config, "", {}, None, architectures=cells)
    jobs: dict[Kind, type[Job]] = {"rank": _Ranking, "forget": ForgettingJob, "truth": TruthJob}
    with isolated(torch.float64):
        job = jobs[kind](spec, Inputs(parts, noise(), _table()))
        outcome = Outcome({})
        with suppress(DivergedError):
            outcome = job.run(lambda *_: None)
        values: list[Any] = [value for _, name, value in job.curves if name == "train_loss"]
        values += [outcome.metrics.get(name) for name in _METRICS]
        values += [value for _, *scores in outcome.scores for value in scores[:4]]
        values += [value for pair in outcome.fields.get("rows", {}).values() for value in pair]
        return digest([checksum(values, job.trainer), *map(outcome.fields.get, ("selected", "search"))])
