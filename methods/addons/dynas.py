"""Subnet-aware dynamic supernet training."""

import math
from collections.abc import Callable
from statistics import fmean
from typing import cast

import torch

from methods.contract import AddOn, Path, Route, SearchSpace, Step, Term
from methods.settings import Range, Settings, setting


class DYNASSettings(Settings):
    gamma: float = setting(4.0, "γ of the smallest path; the largest has 1 / γ", ge=1, le=100, tune=Range(1.0, 8.0))


class DYNAS(AddOn):
    """Decays the rate as (1 - t/T)^γ, more slowly for larger paths, and keeps momentum apart for groups of paths.

    The paths of a group have the same operation on one edge, which is drawn at the start. Where a step trains several
    paths, it takes the mean of their rates and scales each loss to its own. All groups then step at once, so their
    momenta are summed into one.
    """

    paper = "Jeon et al. 2025"
    Settings = DYNASSettings
    suits = ("one path", "several paths")

    def setup(self) -> None:
        space = self.context.space
        self.smallest, self.largest = (space.size(_extreme(space, best)) for best in (min, max))
        self.edge = int(self.rng.integers(len(space.choices)))
        self.momenta = [
            {weight: torch.zeros_like(weight) for weight in self.context.supernet.parameters()}
            for _ in range(space.choices[self.edge] if self.context.trains == "one path" else 0)
        ]

    def exponent(self, path: Path) -> float:
        if self.smallest == self.largest:
            return 1.0
        share = math.log(self.context.space.size(path) / self.smallest) / math.log(self.largest / self.smallest)
        # GDAS's paths may hold more operations than an architecture can, or fewer.
        share = min(max(share, 0), 1)
        return (1 - share) * self.settings.gamma + share / self.settings.gamma

    def share_of_rate(self, route: Route) -> float:
        return max(1 - self.context.step / self.context.steps, 0) ** self.exponent(cast(Path, route))

    def reweigh(self, terms: list[Term]) -> list[Term]:
        if self.momenta:
            return terms
        shares = [self.share_of_rate(term.route) for term in terms]
        self.mean_share = fmean(shares)
        return [
            Term(term.route, term.weight * share / (self.mean_share or 1))
            for term, share in zip(terms, shares, strict=True)
        ]

    def after_backward(self, step: Step) -> None:
        path, optimizer = cast(Path, step.routes[0]), self.context.optimizer
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * (self.share_of_rate(path) if self.momenta else self.mean_share)
        if self.momenta:
            for weight, momentum in self.momenta[path[self.edge]].items():
                optimizer.state[weight]["momentum_buffer"] = momentum

    def end_turn(self) -> None:
        """The harness resets momentum between turns, but it sees only the latest group's."""
        for momenta in self.momenta:
            torch._foreach_zero_(list(momenta.values()))


def _extreme(space: SearchSpace, best: Callable[..., Path]) -> Path:
    """Each operation adds to the size on its own, so a climb from any path ends at the smallest or the largest."""
    path = space.derive(space.mask.float())
    while (better := best([path, *space.neighbours(path)], key=space.size)) != path:
        path = better
    return path
