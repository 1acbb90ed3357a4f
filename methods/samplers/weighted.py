"""Sampling that gives larger operations more of the training."""

import numpy as np

from methods.contract import Route
from methods.samplers.spos import SPOS
from methods.selection import EvolutionSettings
from methods.settings import Range, setting


class WeightedSettings(EvolutionSettings):
    preference: float = setting(
        1.0, "how strongly larger operations are preferred; 0 is uniform", ge=0, le=1000, tune=Range(0.0, 4.0)
    )


class Weighted(SPOS):
    """Trains one path a step, drawing larger operations more often, and picks by evolution.

    This is a prior for size. It raises tau by itself, so read the tau at equal size beside it.
    """

    paper = "ours"
    Settings = WeightedSettings
    uniform = False
    by_edge = True

    def setup(self) -> None:
        space = self.context.space
        first = (0,) * len(space.choices)
        self.thresholds = []
        for edge, count in enumerate(space.choices):
            sizes = [space.size((*first[:edge], operation, *first[edge + 1 :])) for operation in range(count)]
            odds = 1 + self.settings.preference * np.unique(sizes, return_inverse=True)[1]
            self.thresholds.append(odds.cumsum()[:-1] / odds.sum())

    def draw(self) -> list[Route]:
        return [tuple(int(row.searchsorted(self.rng.random(), "right")) for row in self.thresholds)]
