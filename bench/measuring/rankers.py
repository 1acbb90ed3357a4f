"""A method's rankers: what each says of an architecture, and what they say together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from bench.spaces.space import Architecture, Space
from bench.training import randomness
from methods.method import section_of
from methods.ranking import Ranker, RankerContext, RankerSettings, Score

Progress = Callable[[str, int, int], None]
"""It is told the ranker, how many architectures that has done, and of how many."""
Rankers = Sequence[tuple[type[Ranker], Any]]
"""The class and settings of each."""


def log_ranks(values: np.ndarray, among: np.ndarray, weights: Sequence[float] = (1,)) -> np.ndarray:
    """The weighted sum over the columns of ln(rank among those rows / their count). The best has the highest rank."""
    ranks = [
        (np.searchsorted(known, column, "left") + np.searchsorted(known, column, "right") + 1) / 2
        for column, known in zip(values.T, np.sort(among, 0).T, strict=True)
    ]
    return (np.log(np.array(ranks) / len(among)) * np.array(weights)[:, None]).sum(0)


def combined(values: np.ndarray, among: np.ndarray, weights: Sequence[float] = (1,)) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else log_ranks(values, among, weights)


class Jury:
    """Ranks are taken among the `scored` architectures, and any other is placed among those."""

    def __init__(
        self, rankers: Rankers, context: RankerContext, space: Space, scored: Sequence[Architecture], seed: int
    ) -> None:
        self.space, self.scored, self.seed = space, scored, seed
        self.rankers = {section_of(kind): kind(context, settings, self._rng(kind)) for kind, settings in rankers}
        self.weights = [settings.weight if isinstance(settings, RankerSettings) else 1 for _, settings in rankers]
        self.known: dict[str, dict[Architecture, list[float]]] = {name: {} for name in self.rankers}

    def scores(self, paths: Sequence[Architecture], progress: Progress) -> np.ndarray:
        """Minus infinity stands for a lone ranker's score that is not finite."""
        among = np.column_stack([*self.each(self.scored, progress).values()])
        return combined(np.column_stack([*self.each(paths, progress).values()]), among, self.weights)

    def each(self, paths: Sequence[Architecture], progress: Progress) -> dict[str, np.ndarray]:
        return {
            name: combined(self._values(name, paths, progress), self._values(name, self.scored, progress))
            for name in self.rankers
        }

    def try_out(self) -> None:
        """So that a ranker which cannot run says so before the training."""
        for name, ranker in self.rankers.items():
            if ranker.needs == "nothing":
                self._values(name, self.scored[:1], lambda *_: None)

    def forget_supernet(self) -> None:
        self.known |= {name: {} for name, ranker in self.rankers.items() if ranker.needs != "nothing"}

    def _values(self, name: str, paths: Sequence[Architecture], progress: Progress) -> np.ndarray:
        ranker, known = self.rankers[name], self.known[name]
        is_alone = ranker.needs == "nothing"
        keys = list(map(self.space.canonical, paths)) if is_alone else paths
        missing = [key for key in dict.fromkeys(keys) if key not in known]
        for done, some in enumerate([[key] for key in missing] if is_alone else [missing] * bool(missing), start=1):
            ranker.rng = self._rng(type(ranker))
            with randomness.seeded_apart(self.seed):
                known.update(zip(some, map(self._numbers, ranker.scores(some)), strict=True))
            progress(name, done * len(some), len(missing))
        if len(counts := {len(known[key]) for key in keys}) > 1:
            raise ValueError(f"the ranker '{name}' gave {min(counts)} and {max(counts)} numbers. Give as many for all")
        return np.nan_to_num(np.array([known[key] for key in keys]), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def _numbers(self, score: Score) -> list[float]:
        if isinstance(score, torch.Tensor):
            score = score.tolist()
        return [float(number) for number in (score if isinstance(score, Sequence | np.ndarray) else [score])]

    def _rng(self, kind: type[Ranker]) -> np.random.Generator:
        return randomness.stream(self.seed, f"ranker {section_of(kind)}")
