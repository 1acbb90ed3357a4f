"""Strictly fair sampling."""

import numpy as np

from methods.contract import Judge, Path, Route, Sampler
from methods.selection import EvolutionSettings, evolve


class FairNAS(Sampler):
    """Trains paths that use each operation once on every edge, in one update, and picks by evolution.

    An edge with fewer operations than the widest goes through its shuffled list again.
    """

    paper = "Chu et al. 2021"
    passes = "1 for each operation of an edge"
    Settings = EvolutionSettings
    trains = "several paths"
    sums_losses = True
    by_edge = True

    def draw(self) -> list[Route]:
        choices = self.context.space.choices
        orders = [np.resize(self.rng.permutation(count), max(choices)).tolist() for count in choices]
        return list(zip(*orders, strict=True))

    def pick(self, judge: Judge) -> Path:
        return evolve(self.settings, self.context.space, judge, self.rng)
