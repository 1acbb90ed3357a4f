"""A method's rankers: what each says of an architecture, and what they say together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from bench.spaces.space import Architecture, Space
from bench.training import randomness
from methods.method import section_of
from methods.ranking import NetworkSettings, Ranker, RankerContext, RankerSettings, Score

Progress = Callable[[str, int, int], None]
"""It is told the ranker, how many architectures that has done, and of how many."""
Rankers = Sequence[tuple[type[Ranker], Any]]
"""The class and settings of each."""
Contexts = Callable[[int], RankerContext]
"""From the seed of its fresh networks."""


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
        self, rankers: Rankers, contexts: Contexts, space: Space, scored: Sequence[Architecture], seed: int
    ) -> None:
        self.space, self.scored = space, scored
        self.needs = {section_of(kind): kind.needs for kind, _ in rankers}
        self.draws = {
            section_of(kind): {
                each: kind(contexts(each), settings, _rng(kind, each)) for each in _seeds(settings, seed)
            }
            for kind, settings in rankers
        }
        """For each name, a ranker for each seed over which its score is averaged."""
        self.weights = [settings.weight if isinstance(settings, RankerSettings) else 1 for _, settings in rankers]
        self.known: dict[str, dict[Architecture, list[float]]] = {name: {} for name in self.needs}

    def scores(self, paths: Sequence[Architecture], progress: Progress) -> np.ndarray:
        """Minus infinity stands for a lone ranker's score that is not finite."""
        among = np.column_stack([*self.each(self.scored, progress).values()])
        return combined(np.column_stack([*self.each(paths, progress).values()]), among, self.weights)

    def each(self, paths: Sequence[Architecture], progress: Progress) -> dict[str, np.ndarray]:
        return {
            name: combined(self._values(name, paths, progress), self._values(name, self.scored, progress))
            for name in self.needs
        }

    def try_out(self) -> None:
        """So that a ranker which cannot run says so before the training."""
        for name, needs in self.needs.items():
            if needs == "nothing":
                self._values(name, self.scored[:1], lambda *_: None)

    def forget_supernet(self) -> None:
        self.known |= {name: {} for name, needs in self.needs.items() if needs != "nothing"}

    def _values(self, name: str, paths: Sequence[Architecture], progress: Progress) -> np.ndarray:
        known, is_alone = self.known[name], self.needs[name] == "nothing"
        keys = list(map(self.space.canonical, paths)) if is_alone else paths
        missing = [key for key in dict.fromkeys(keys) if key not in known]
        for done, some in enumerate([[key] for key in missing] if is_alone else [missing] * bool(missing), start=1):
            draws = [self._draw(ranker, seed, some) for seed, ranker in self.draws[name].items()]
            known.update((key, _means(numbers)) for key, *numbers in zip(some, *draws, strict=True))
            progress(name, done * len(some), len(missing))
        if len(counts := {len(known[key]) for key in keys}) > 1:
            raise ValueError(f"the ranker '{name}' gave {min(counts)} and {max(counts)} numbers. Give as many for all")
        return np.nan_to_num(np.array([known[key] for key in keys]), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def _draw(self, ranker: Ranker, seed: int, paths: Sequence[Architecture]) -> list[list[float]]:
        ranker.rng = _rng(type(ranker), seed)
        with randomness.seeded_apart(seed):
            return list(map(self._numbers, ranker.scores(paths)))

    def _numbers(self, score: Score) -> list[float]:
        if isinstance(score, torch.Tensor):
            score = score.tolist()
        return [float(number) for number in (score if isinstance(score, Sequence | np.ndarray) else [score])]


def _seeds(settings: Any, seed: int) -> list[int]:
    draws = settings.draws if isinstance(settings, NetworkSettings) else 1
    return [seed, *(randomness.derived_seed(seed, f"draw {number}") for number in range(1, draws))]


def _rng(kind: type[Ranker], seed: int) -> np.random.Generator:
    return randomness.stream(seed, f"ranker {section_of(kind)}")


def _means(draws: list[list[float]]) -> list[float]:
    return [sum(numbers) / len(numbers) for numbers in zip(*draws, strict=True)]
