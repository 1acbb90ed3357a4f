"""Accuracy, loss and probe error of architectures that inherit a supernet's weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.space.architecture import Architecture, expression
from bench.space.cell import Pass
from bench.space.layers import Recalibration
from bench.space.supernet import Supernet
from methods.contract import Batch
from methods.errors import DivergedError

RIDGE = 1e-3
"""The probe's penalty for each image, relative to the features' mean variance."""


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

    def __init__(self, supernet: Supernet, batches: Sequence[Batch], calibration: Tensor | None = None) -> None:
        self.supernet, self.calibration = supernet, calibration
        self.images = [batch.images for batch in batches]
        self.labels = torch.cat([batch.labels for batch in batches])

    @torch.inference_mode()
    def each(self, architectures: Sequence[Architecture], *, probe: bool = True) -> Iterator[Scores]:
        """The weights must not change while this is being iterated."""
        stem_norm = Recalibration() if self.calibration is not None else None
        stems = [self.supernet.stem(images, _pass(stem_norm)) for images in self._inputs()]
        for architecture in architectures:
            norm = None if stem_norm is None else Recalibration()
            outputs = [self.supernet.features(stem, architecture, _pass(norm)) for stem in stems]
            features = torch.cat(outputs[-len(self.images) :])
            logits = self.supernet.classify(features)
            loss = torch.nn.functional.cross_entropy(logits, self.labels).item()
            if not math.isfinite(loss):
                raise DivergedError(f"The validation loss is {loss}. Lower train.lr, or check the method.")
            accuracy = 100 * int((logits.argmax(1) == self.labels).sum()) / len(self.labels)
            yield Scores(accuracy, loss, probe_error(features, self.labels, logits.shape[1]) if probe else math.nan)

    def accuracies(self, architectures: Sequence[Architecture]) -> list[float]:
        return [scores.accuracy for scores in self.each(architectures, probe=False)]

    def _inputs(self) -> list[Tensor]:
        return self.images if self.calibration is None else [self.calibration, *self.images]


def _pass(norm: Recalibration | None) -> Pass:
    return Pass() if norm is None else Pass(norm.rewound())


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
        keys = [expression(architecture, shared_weights=True) for architecture in architectures]
        missing = {key: cell for key, cell in zip(keys, architectures, strict=True) if key not in self.known}
        fresh = self.scorer.each(list(missing.values()))
        for done, (key, scores) in enumerate(zip(missing, fresh, strict=False), start=1):
            self.known[key] = tuple(scores)
            tick(done, len(missing))
        return [Scores(*self.known[key]) for key in keys]


def oriented(scores: Sequence[Scores], name: str) -> np.ndarray:
    return np.array([each.oriented(name) for each in scores])
