"""A run in miniature: a few float64 steps on noise, whose outcome tells what the code computes.

Any change to this file's sizes or sums changes every fingerprint, and so puts all stored runs out of use.
"""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch

from bench.data.images import Images, Split
from bench.files import digest
from bench.jobs.job import Inputs, Outcome, Tick, split_off_rankers
from bench.jobs.kinds import JOBS
from bench.jobs.ranking import RankingJob
from bench.measuring.rankers import Jury
from bench.measuring.scoring import Scores
from bench.runs.settings import SPACE, Sections
from bench.runs.spec import Kind, RunSpec
from bench.spaces.registry import load_space
from bench.spaces.space import Architecture, Shape, Space
from bench.spaces.subsets import in_fixed_order
from bench.spaces.table import Table
from bench.training import randomness
from bench.training.batches import Pixels
from bench.training.trainer import Trainer
from methods.contract import Judge
from methods.errors import DivergedError
from methods.ranking import Score

DECIMALS = 7
"""CPUs differ by 1e-12 or less in the checksum, and so at most one time in 100,000 in its seventh decimal."""
_STEPS = 16
_SHAPE = Shape(classes=3, height=8, width=8)
_SIZES: Sections = {
    "network": {"channels": 2, "cells": 1},
    "train": {"epochs": 1, "steps": _STEPS, "batch_size": 8, "precision": "fp64", "threads": 1},
    "evaluation": {"architectures": 8, "images": 24, "batch_size": 12, "calibration_images": 8},
    "monitor": {"enabled": True, "images": 8, "panel": 2, "panel_points": 2, "lag_points": 1, "lags": [1]},
    "forget": {"steps": 4, "points": 1, "overlaps": [2]},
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
def noise(shape: Shape = _SHAPE) -> Images:
    """Only the shape's images and classes count."""
    random, size, colours = (
        np.random.RandomState(0),
        (40, shape.height, shape.width, shape.image_channels),
        shape.image_channels,
    )
    splits = [Split(random.randint(256, size=size).astype(np.uint8), np.arange(40) % shape.classes) for _ in range(3)]
    return Images(
        "noise", splits[0], splits[1], splits[2], shape.classes, (128.0,) * colours, (64.0,) * colours, True, 1, ""
    )


@cache
def _table(space: Space) -> Table:
    random = np.random.RandomState(0)
    accuracies = random.uniform(10, 90, (2, 60))
    if space.all:
        rows = [space.all[at] for at in random.permutation(space.count)[:60]]
    else:
        rows = list(islice(in_fixed_order(space), 60))
    return Table.of("noise", space, {"noise": dict(zip(rows, accuracies.T.tolist(), strict=True))})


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
    small = {section: values | _SIZES.get(section, {}) for section, values in config.items()}
    space = load_space(config[SPACE]["name"])
    if "forget" in small:
        small["forget"]["cells"] = list(map(space.format, space.sequence()[:3]))
    for section in small.keys() & {"train", "forget"} if space.amplifies_rounding else ():
        small[section] |= {name: small[section][name] / 100 for name in ("lr", "final_lr")}
    return small


def made_up_scores(space: Space, paths: Sequence[Architecture]) -> np.ndarray:
    """A judge that costs nothing, however many architectures a pick asks about."""
    return np.array([space.index(path) * 7919 % min(space.count, 2**53) for path in paths], dtype=float)


def checksum(values: Iterable[float | None], trainer: Trainer, decimals: int = DECIMALS) -> str:
    """One rounded sum, since each number that is rounded is a chance for two CPUs to disagree."""
    weights = torch.cat([weight.detach().flatten() for weight in trainer.supernet.parameters()])
    numbers = [*(value or 0.0 for value in values), weights.sum().item(), weights.norm().item()]
    total = sum(value * (2 + math.sin(place)) for place, value in enumerate(numbers))
    return digest(f"{total:.{decimals}f}")


class CoarseJury(Jury):
    """Some scores amplify rounding a millionfold, and two CPUs must still agree on them and on their order."""

    def _numbers(self, score: Score) -> list[float]:
        return [round(float(f"{number:.4g}"), 5) for number in super()._numbers(score)]


class _Ranking(RankingJob):
    JURY = CoarseJury

    @cached_property
    def _pixels(self) -> Pixels:
        """Larger, since BN needs several positions where a ranker has one image."""
        images = noise(_SHAPE._replace(height=16, width=16))
        return Pixels(images, images.train, self.workload.device, self.workload.dtype)

    def _opinion(self, paths: Sequence[Architecture], tick: Tick) -> np.ndarray:
        return made_up_scores(self.space, paths)

    def _references(self, table: Table) -> dict[str, Any]:
        """They go through the whole space, and enter no checksum."""
        return {}

    def run(self, tick: Tick) -> Outcome:
        """Picks once more, from the whole space, and notes what the search looks at on its way."""
        outcome = super().run(tick)
        asked: set[int] = set()

        def opinion(paths: Sequence[Architecture]) -> np.ndarray:
            asked.update(map(self.space.index, paths))
            return made_up_scores(self.space, paths)

        outcome.fields["search"] = [self._pick(Judge(opinion)), int(sum(asked))]
        return outcome


def run_miniature(kind: Kind, config: Sections, parts: Sequence[tuple[Any, Any]]) -> str:
    """The checksum of a whole job: its losses, weights, scores, pick and metrics. `config` is already `shrunk`."""
    space = load_space(config[SPACE]["name"])
    alone = tuple(at % count for at, count in zip(cycle((3, 2, 4, 1, 0, 3)), space.choices))
    cells = [space.format(alone if space.holds(alone) else space.sequence()[0])] if kind in ("truth", "retrain") else []
    spec = RunSpec(kind, "", "", 0, "cpu", config, "", {}, None, architectures=cells)
    training, rankers = split_off_rankers(parts)
    with isolated(torch.float64):
        job = (_Ranking if kind == "rank" else JOBS[kind])(
            spec, Inputs(training, space, noise(), _table(space), rankers)
        )
        outcome = Outcome({})
        with suppress(DivergedError):
            outcome = job.run(lambda *_: None)
        values: list[Any] = [value for _, name, value in job.curves if name == "train_loss"]
        values += [outcome.metrics.get(name) for name in (("test_loss",) if kind == "retrain" else _METRICS)]
        columns = [outcome.scores.get(name, []) for name in ("score", "accuracy", "loss", "probe")]
        if space.amplifies_rounding:
            columns = [[value and round(value, 3) for value in column] for column in columns]
        # Scores span many orders of magnitude, and a sum would hide all but the largest.
        coarse = [column for name, column in outcome.scores.items() if rankers and name not in Scores._fields]
        values += [value for row in zip(*columns[bool(rankers) :], strict=True) for value in row]
        values += [value for pair in outcome.fields.get("rows", {}).values() for value in pair]
        return digest(
            [
                checksum(values, job.trainer),
                *map(outcome.fields.get, ("selected", "search")),
                *map(_coarse_text, coarse),
            ]
        )


def _coarse_text(column: Sequence[Any]) -> str:
    return " ".join(value if isinstance(value, str) else f"{value:.4g}" for value in column)
