"""Accuracy, loss and probe error of architectures that inherit a supernet's weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.measuring.smoothing import smoothed
from bench.space.architecture import Architecture, expression, index, live
from bench.space.cell import Branches, Pass
from bench.space.norms import Norm, Recalibration, batch_norm, stacked_norm
from bench.space.supernet import Supernet
from bench.training.hardware import compile_for_each_shape
from bench.training.settings import EAGER, GpuSettings
from methods.contract import Batch
from methods.errors import DivergedError

RIDGE = 1e-3
"""The probe's penalty for each image, relative to the features' mean variance."""
BLOCK = 20
"""Architectures that share the first cell's branches. A run cannot stop within a block."""
STACK_BYTES = 2**25
"""The most in an activation of stacked batches. Scoring holds up to about 28 of them, 18 as the first cell's branches.

It does not follow the free memory, since another size of stack rounds differently.
"""


class Scores(NamedTuple):
    accuracy: float
    """In percent."""
    loss: float
    probe: float

    def oriented(self, name: str) -> float:
        """The named score, with higher as better."""
        return self.accuracy if name == "accuracy" else -getattr(self, name)


class Scorer:
    """Scores on fixed batches. With `calibration` images, BN takes each architecture's statistics from those."""

    def __init__(
        self,
        supernet: Supernet,
        batches: Sequence[Batch],
        calibration: Tensor | None = None,
        gpu: GpuSettings = EAGER,
        pulse: Callable[[], None] = lambda: None,
    ) -> None:
        self.supernet, self.calibration, self.pulse = supernet, calibration, pulse
        self.labels = torch.cat([batch.labels for batch in batches])
        self.inputs: list[tuple[Tensor, Norm]] = [(batch.images, batch_norm) for batch in batches]
        if gpu.fast:
            self.inputs = list(_stacks([batch.images for batch in batches], len(supernet.stem.weight), gpu.compile))

    @torch.inference_mode()
    def each(self, architectures: Sequence[Architecture], *, probe: bool = True) -> Iterator[Scores]:
        """The weights must not change while this is being iterated. Sorted architectures share the most work."""
        for each in self._features(architectures):
            logits = self.supernet.classify(each)
            loss = torch.nn.functional.cross_entropy(logits, self.labels).item()
            if not math.isfinite(loss):
                raise DivergedError(f"The validation loss is {loss}. Lower train.lr, or check the method.")
            accuracy = 100 * int((logits.argmax(1) == self.labels).sum()) / len(self.labels)
            yield Scores(accuracy, loss, probe_error(each, self.labels, logits.shape[1]) if probe else math.nan)

    def accuracies(self, architectures: Sequence[Architecture]) -> list[float]:
        return [scores.accuracy for scores in self.each(architectures, probe=False)]

    def _features(self, architectures: Sequence[Architecture]) -> Iterator[Tensor]:
        """A block of architectures sees one batch after another, so that only that batch's activations are kept."""
        for start in range(0, len(architectures), BLOCK):
            block = architectures[start : start + BLOCK]
            if self.calibration is None:
                outputs = [self._by_batch(block, images, Pass(norm)) for images, norm in self.inputs]
            else:
                norms = [Recalibration() for _ in range(1 + len(block))]
                self._recalibrated(block, self.calibration, norms)
                outputs = [self._recalibrated(block, images, norms) for images, _ in self.inputs]
            yield from map(torch.cat, zip(*outputs, strict=True))

    def _by_batch(self, block: Sequence[Architecture], images: Tensor, run: Pass) -> list[Tensor]:
        self.pulse()
        stem, known = self.supernet.stem(images, run), Branches()
        return [self.supernet.features(stem, cell, run, known=known) for cell in block]

    def _recalibrated(self, block: Sequence[Architecture], images: Tensor, norms: list[Recalibration]) -> list[Tensor]:
        """`norms` are the stem's and then each architecture's. They keep the statistics of the first images."""
        self.pulse()
        first, *runs = (Pass(norm.rewound()) for norm in norms)
        stem = self.supernet.stem(images, first)
        return [self.supernet.features(stem, cell, run) for cell, run in zip(block, runs, strict=True)]


def _stacks(batches: Sequence[Tensor], channels: int, compiled: bool) -> Iterator[tuple[Tensor, Norm]]:
    """Batches of one size, joined: a GPU waits for its next kernel unless each does much work."""
    norm = compile_for_each_shape(stacked_norm) if compiled else stacked_norm
    for _, alike in groupby(batches, len):
        equal = list(alike)
        most = max(1, STACK_BYTES // (channels * equal[0][:, 0].nbytes))
        size = math.ceil(len(equal) / math.ceil(len(equal) / most))
        for start in range(0, len(equal), size):
            stack = equal[start : start + size]
            yield torch.cat(stack), partial(norm, batches=len(stack))


def probe_error(features: Tensor, labels: Tensor, classes: int) -> float:
    """The leave-one-out squared error of a ridge regression, with an intercept, from features to one-hot labels."""
    x = features.double() - features.double().mean(0)
    y = torch.nn.functional.one_hot(labels, classes).double()
    y -= y.mean(0)
    gram = x.T @ x
    gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-12)
    smoother = x @ torch.linalg.inv(gram)
    leverage = (smoother * x).sum(1, keepdim=True) + 1 / len(x)
    return ((y - smoother @ (x.T @ y)) / (1 - leverage)).square().sum(1).mean().item()


class ScoreBook:
    """The scores of a trained supernet. Architectures that compute the same with the same weights are scored once."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.known: dict[str, tuple[float, ...]] = {}

    def scores(self, architectures: Sequence[Architecture], tick: Callable[[int, int], None]) -> list[Scores]:
        """`tick` is told how many are done, and of how many."""
        missing = {key: cell for key, cell in distinct(architectures).items() if key not in self.known}
        fresh = self.scorer.each(list(missing.values()))
        for done, (key, scores) in enumerate(zip(missing, fresh, strict=False), start=1):
            self.known[key] = tuple(scores)
            tick(done, len(missing))
        return [Scores(*self.known[key]) for key in map(_computation, architectures)]


@cache
def _computation(architecture: Architecture) -> str:
    return expression(architecture, shared_weights=True)


def distinct(architectures: Sequence[Architecture]) -> dict[str, Architecture]:
    """One architecture for each computation, in the order in which they share the most work."""
    cells = {_computation(architecture): architecture for architecture in architectures}
    return dict(sorted(cells.items(), key=lambda item: live(item[1])))


def oriented(scores: Sequence[Scores], name: str) -> np.ndarray:
    return np.array([each.oriented(name) for each in scores])


def smoothed_space(scored: Sequence[Architecture], scores: Sequence[Scores]) -> np.ndarray:
    """The smoothed score of each of `ALL`."""
    return smoothed(scored, oriented(scores, "loss"), oriented(scores, "probe"))


def declared(name: str, scored: Sequence[Architecture], scores: Sequence[Scores]) -> np.ndarray:
    """An experiment's `score` of the scored architectures."""
    if name == "smoothed":
        return smoothed_space(scored, scores)[[index(architecture) for architecture in scored]]
    return oriented(scores, name)
