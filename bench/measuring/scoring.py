"""Accuracy, loss and probe error of architectures that inherit a supernet's weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.files import digest
from bench.measuring.smoothing import smoothed
from bench.spaces.space import Architecture, Space
from bench.spaces.supernet import Supernet
from bench.training.settings import EAGER, GpuSettings
from methods.contract import Batch
from methods.errors import DivergedError

RIDGE = 1e-3
"""The probe's penalty for each image, relative to the features' mean variance."""
BLOCK = 20
"""Architectures that a supernet scores together, and may share work between. A run cannot stop within a block."""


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
        self.supernet, self.pulse = supernet, pulse
        self.labels, images = torch.cat([batch.labels for batch in batches]), [batch.images for batch in batches]
        self.evaluator = supernet.evaluator(images, calibration, stacked=gpu.fast, compiled=gpu.compile)

    def each(self, architectures: Sequence[Architecture], *, probe: bool = True) -> Iterator[Scores]:
        """The weights must not change while this is being iterated. Sorted architectures share the most work."""
        for start in range(0, len(architectures), BLOCK):
            for features, logits in self.evaluator(architectures[start : start + BLOCK], self.pulse):
                loss = torch.nn.functional.cross_entropy(logits, self.labels).item()
                if not math.isfinite(loss):
                    raise DivergedError(f"The validation loss is {loss}. Lower train.lr, or check the method.")
                accuracy = 100 * int((logits.argmax(1) == self.labels).sum()) / len(self.labels)
                yield Scores(accuracy, loss, probe_error(features, self.labels, logits.shape[1]) if probe else math.nan)

    def accuracies(self, architectures: Sequence[Architecture]) -> list[float]:
        return [scores.accuracy for scores in self.each(architectures, probe=False)]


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
        self.weights: str | None = None
        """A digest of the weights that gave those scores."""

    def forget_if_outdated(self) -> bool:
        before, self.weights = self.weights, self._digest()
        if is_outdated := before not in (None, self.weights):
            self.known.clear()
        return is_outdated

    def _digest(self) -> str:
        sums = [weight.detach().double().sum() for weight in self.scorer.supernet.parameters()]
        return digest([f"{total:.6g}" for total in torch.stack(sums).tolist()])

    def state_dict(self) -> dict[str, Any]:
        return {
            "scores": dict(self.known),
            "scored_weights": None if self.scorer.supernet.is_altered() else self.weights,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.known, self.weights = state["scores"], state.get("scored_weights")

    def scores(self, architectures: Sequence[Architecture], tick: Callable[[int, int], None]) -> list[Scores]:
        """`tick` is told how many are done, and of how many."""
        space = self.scorer.supernet.space
        key_of = space.format if self.scorer.supernet.is_altered() else space.computation
        missing = {key: each for key, each in distinct(space, architectures, key_of).items() if key not in self.known}
        fresh = self.scorer.each(list(missing.values()))
        for done, (key, scores) in enumerate(zip(missing, fresh, strict=False), start=1):
            self.known[key] = tuple(scores)
            tick(done, len(missing))
        # What a method's hooks swap during the scoring is part of the scoring.
        self.weights = self.weights and self._digest()
        return [Scores(*self.known[key]) for key in map(key_of, architectures)]


def distinct(
    space: Space, architectures: Sequence[Architecture], key_of: Callable[[Architecture], str]
) -> dict[str, Architecture]:
    """One architecture for each key, in the order in which they share the most work."""
    by_key = {key_of(architecture): architecture for architecture in architectures}
    return dict(sorted(by_key.items(), key=lambda item: space.live(item[1])))


def oriented(scores: Sequence[Scores], name: str) -> np.ndarray:
    return np.array([each.oriented(name) for each in scores])


def smoothed_space(space: Space, scored: Sequence[Architecture], scores: Sequence[Scores]) -> np.ndarray:
    """The smoothed score of each of `space.all`."""
    return smoothed(space, scored, oriented(scores, "loss"), oriented(scores, "probe"))


def declared(name: str, space: Space, scored: Sequence[Architecture], scores: Sequence[Scores]) -> np.ndarray:
    """An experiment's `score` of the scored architectures."""
    if name == "smoothed":
        return smoothed_space(space, scored, scores)[list(map(space.index, scored))]
    return oriented(scores, name)
