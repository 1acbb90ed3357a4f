"""Novelty search based architecture selection."""

from collections import deque
from collections.abc import Sequence
from typing import Literal, Self, cast

import numpy as np
from pydantic import model_validator

from methods.contract import AddOn, Path, Step, Term
from methods.settings import Range, Settings, setting


class NSASSettings(Settings):
    paths: Literal["novel", "fresh"] = setting(
        "novel", "the most novel recent paths, or a new uniform path and one that differs from it on every edge"
    )
    beta: float = setting(0.5, "β, the archive's share of the loss", ge=0, lt=1, tune=Range(0.1, 0.9))
    archive: int = setting(2, "M, the archived paths that train in each step", ge=1, le=1000, miniature=2)
    window: int = setting(50, "recent samples from which the archive is chosen", ge=1, le=1000, miniature=8)
    neighbours: int = setting(10, "nearest samples that a path's novelty is measured against", ge=1, miniature=3)

    @model_validator(mode="after")
    def _the_window_can_fill_the_archive(self) -> Self:
        if self.archive > self.window:
            raise ValueError("the archive is chosen from the window, so archive must not exceed window")
        return self


class NSAS(AddOn):
    """Trains (1 - β) L(current) + (β / M) Σ L(archived), over the M most novel of the recent paths."""

    paper = "Zhang et al. 2020"
    passes = "+nsas.archive"
    Settings = NSASSettings
    suits = ("one path", "several paths")

    def setup(self) -> None:
        self.recent: deque[Path] = deque(maxlen=self.settings.window)
        self.latest: list[Path] = []
        self.archive: list[Path] = []

    def reweigh(self, terms: list[Term]) -> list[Term]:
        beta = self.settings.beta
        if self.settings.paths == "fresh":
            first = self.context.space.sample(self.rng)
            self.archive = [first, self.context.space.unlike(first, self.rng)]
        if not self.archive or not beta:
            return terms
        each = beta * sum(term.weight for term in terms) / len(self.archive)
        current = [Term(term.route, (1 - beta) * term.weight) for term in terms]
        return current + [Term(path, each) for path in self.archive]

    def after_step(self, step: Step) -> None:
        self.latest = cast(list[Path], step.routes)
        if not self.context.in_turns and self.settings.paths == "novel":
            self.end_turn()

    def end_turn(self) -> None:
        self.recent.extend(self.latest)
        recent = list(self.recent)
        ranked = np.argsort(-novelty(recent, self.settings.neighbours), kind="stable")
        self.archive = list(dict.fromkeys(recent[at] for at in ranked))[: self.settings.archive]


def novelty(paths: Sequence[Path], neighbours: int) -> np.ndarray:
    """For each path, the mean share of choices in which it differs from the nearest of the others."""
    if len(paths) < 2:
        return np.zeros(len(paths))
    choices = np.array(paths)
    differences = np.sort((choices[:, None] != choices).sum(2), axis=1)
    return differences[:, 1 : neighbours + 1].mean(1) / choices.shape[1]
