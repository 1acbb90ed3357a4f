"""Architectures trained in turn on one supernet: how much does each turn undo of the earlier ones?"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any, cast

import numpy as np

from bench.jobs.job import Inputs, Job, Outcome, Pulse, Tick
from bench.measuring.monitor import spread
from bench.runs.spec import RunSpec
from bench.spaces.space import Architecture, Space
from bench.training.trainer import Fixed, Parts, Trainer


def rival(space: Space, cell: Architecture, shared: int) -> Architecture:
    """Keeps the first `shared` operations, and swaps each other one for its like."""
    swapped = space.rules(space.shape).edges_of(cell)[shared:]
    return tuple(space.counterpart(edge, each) if edge in swapped else each for edge, each in enumerate(cell))


class ForgettingJob(Job):
    """The work is a list of turns, and it resumes between them."""

    def __init__(self, spec: RunSpec, inputs: Inputs, pulse: Pulse = lambda: None) -> None:
        super().__init__(spec, inputs, pulse)
        self.settings = self.config.forget
        self.cells = list(map(self.space.parse, self.settings.cells or ()))
        self.rival_steps = max(1, round(self.settings.overlap_share * self.settings.steps))
        length = {"steps": self.settings.steps * len(self.cells), "lr": self.settings.lr}
        train = self.config.train.model_copy(update=length)
        parts: Parts = [(Fixed, self.cells[0]), *self.parts[1:]]
        self.prove_fast_path(train, parts, in_turns=True)
        self._new_trainer = partial(self.new_trainer, train, parts, in_turns=True)
        self.trainer = self._new_trainer()
        self.turns_done = 0
        self.accuracy: list[list[float]] = []
        self.overlap: list[dict[str, Any]] = []
        self.alone: list[float] = []

    def run(self, tick: Tick) -> Outcome:
        first, *later = (partial(self._in_sequence, turn) for turn in range(len(self.cells)))
        rivals = [partial(self._against_rival, shared) for shared in self.settings.overlaps]
        # Training alone does not depend on the add-ons, so only the bare sampler's run pays for it.
        alone = [partial(self._alone, cell) for cell in self.cells if len(self.parts) == 1]
        turns: list[Callable[[], None]] = [first, *rivals, *later, *alone]
        while self.turns_done < len(turns):
            tick("turns", self.turns_done, len(turns))
            with self.clocks.running("train"):
                turns[self.turns_done]()
            self.turns_done += 1
        final = self.accuracy[-1]
        metrics = {
            "forgetting": fmean(self.accuracy[turn][turn] - final[turn] for turn in range(len(self.cells) - 1)),
            "final_accuracy": fmean(final),
        }
        sequence = {
            "cells": list(map(self.space.format, self.cells)),
            "steps": self.settings.steps,
            "accuracy": self.accuracy,
            "alone": self.alone or None,
            "overlap": self.overlap or None,
        }
        return Outcome(metrics | self.trainer.costs(), {"sequence": sequence, **self.notices()})

    def _in_sequence(self, turn: int) -> None:
        for _ in self._turn(self.trainer, self.cells[turn], self.settings.steps):
            accuracies = self._accuracies(self.trainer, self.cells)
            tracked = {f"accuracy_{number}": accuracy for number, accuracy in enumerate(accuracies)}
            self.log(self.trainer.context.step, tracked | self.trainer.take_curves())
        self.accuracy.append(accuracies)

    def _against_rival(self, shared: int) -> None:
        """A branch from the end of the first turn, which leaves the sequence as it is."""
        branch_point, first = self.trainer.state_dict(), self.cells[:1]
        steps, accuracy = [0], [self.accuracy[0][0]]
        with self.clocks.running("monitoring"):
            for step in self._turn(self.trainer, rival(self.space, self.cells[0], shared), self.rival_steps):
                steps.append(step)
                accuracy += self._accuracies(self.trainer, first)
            self.trainer.load_state_dict(branch_point)
        self.overlap.append({"shared": shared, "steps": steps, "accuracy": accuracy})

    def _alone(self, cell: Architecture) -> None:
        if cell == self.cells[0]:
            self.alone.append(self.accuracy[0][0])
            return
        with self.clocks.running("monitoring"):
            trainer = self._new_trainer()
            list(self._turn(trainer, cell, self.settings.steps))
            self.alone += self._accuracies(trainer, [cell])

    def _turn(self, trainer: Trainer, cell: Architecture, steps: int) -> Iterator[int]:
        """Trains one cell, and pauses at the steps where it is to be measured. The last step is one of them."""
        cast(Fixed, trainer.method.sampler).path = cell
        trainer.reset_momentum()
        measured = spread(self.settings.points, steps)
        for step, lr in enumerate(np.linspace(self.settings.lr, self.settings.final_lr, steps).tolist(), start=1):
            trainer.step(lr)
            self.pulse()
            if step in measured:
                yield step
        for part in trainer.method.parts:
            part.end_turn()

    def _accuracies(self, trainer: Trainer, cells: Sequence[Architecture]) -> list[float]:
        with self.clocks.running("scoring"):
            return self.scorer(trainer.supernet, self.config.evaluation.images).accuracies(cells)

    def state_dict(self) -> dict[str, Any]:
        records = [self.turns_done, self.accuracy, self.overlap, self.alone]
        return super().state_dict() | {"trainer": self.trainer.state_dict(), "records": records}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.trainer.load_state_dict(state["trainer"])
        self.turns_done, self.accuracy, self.overlap, self.alone = state["records"]
