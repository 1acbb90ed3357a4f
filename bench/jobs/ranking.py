"""Train a supernet, let the method pick, and score architectures against the table."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.jobs.job import Inputs, Job, Outcome, Pulse, Tick
from bench.jobs.scored import scored_architectures
from bench.jobs.supernet_training import SupernetTraining
from bench.measuring.ranking import kendall_tau, pick_metrics, rank_metrics
from bench.measuring.references import reference_rows
from bench.measuring.scoring import ScoreBook, Scores, declared, oriented, smoothed_space
from bench.runs.spec import RunSpec
from bench.spaces.space import Architecture, Space
from bench.spaces.subsets import is_for_tuning
from bench.spaces.table import Table
from methods.contract import Judge
from methods.method import Method


def checked_pick(method: Method, space: Space, judge: Judge) -> Architecture:
    if not space.holds(pick := tuple(map(operator.index, method.pick(judge)))):
        raise ValueError(f"pick() gave {pick}, which is not a path of the search space")
    return pick


class RankingJob(Job):
    def __init__(self, spec: RunSpec, inputs: Inputs, pulse: Pulse = lambda: None) -> None:
        super().__init__(spec, inputs, pulse)
        evaluation, self.dataset, self.table = self.config.evaluation, self.workload.images.name, inputs.table
        self.is_tuning = evaluation.split == "tuning"
        listed = list(map(self.space.parse, spec.architectures))
        self.architectures = listed or scored_architectures(evaluation, self.space, self.dataset, self.table)
        self.truth: np.ndarray | None = None
        if self.table is not None:
            column = self.table.for_tuning(self.dataset) if self.is_tuning else self.table.test[self.dataset]
            self.truth = self.table.at(column, self.architectures)
        self.training = SupernetTraining(self, self.architectures, self.truth)
        self.trainer = self.training.trainer
        self.book = ScoreBook(self.scorer(self.trainer.supernet, evaluation.images))
        self.selection: dict[str, Any] | None = None
        self.smoothed: np.ndarray | None = None

    def run(self, tick: Tick) -> Outcome:
        self.training.run(tick)
        # A pick that is interrupted starts again from the trained state, with the scores that it already has.
        with self.clocks.running("selection"):
            self.selection = self.selection or self._select(tick)
        return self._outcome(self._score(tick), self.selection)

    def take_training(self, state: dict[str, Any], origin: str) -> None:
        self.training.take_over(state, origin)

    def _score(self, tick: Tick) -> list[Scores]:
        with self.clocks.running("scoring"):
            return self.book.scores(self.architectures, partial(tick, "scoring"))

    def _select(self, tick: Tick) -> dict[str, Any]:
        costs = self.trainer.costs()
        known = self.table and self.table.known(self.dataset)
        judge = Judge(partial(self._opinion, tick=tick), known if known and len(known) < self.space.count else None)
        pick = checked_pick(self.trainer.method, self.space, judge)
        self._follow_weights()
        (inherited,) = self.book.scores([pick], partial(tick, "picking"))
        self.training.keep_changed_weights()
        return {"pick": pick, "metrics": costs | {"selected_valid_accuracy": inherited.accuracy}}

    def _follow_weights(self) -> None:
        """A method may change the weights as it picks, and earlier scores then no longer hold."""
        if self.book.forget_if_outdated():
            self.smoothed = None

    def _opinion(self, paths: Sequence[Architecture], tick: Tick) -> np.ndarray:
        self._follow_weights()
        asked, name = [tuple(map(int, path)) for path in paths], self.config.evaluation.score
        if wrong := [path for path in asked if not self.space.holds(path)]:
            raise ValueError(f"judge.score() was given {wrong[0]}, which is not a path of the search space")
        if name != "smoothed":
            return oriented(self.book.scores(asked, partial(tick, "picking")), name)
        if self.smoothed is None:
            self.smoothed = smoothed_space(self.space, self.architectures, self._score(tick))
        return self.smoothed[list(map(self.space.index, asked))]

    def _outcome(self, scores: list[Scores], selection: dict[str, Any]) -> Outcome:
        ranked = declared(self.config.evaluation.score, self.space, self.architectures, scores)
        rows = [
            (self.space.format(architecture), float(score), *each)
            for architecture, score, each in zip(self.architectures, ranked, scores, strict=True)
        ]
        metrics = selection["metrics"] | self.training.metrics()
        metrics["median_accuracy"] = float(np.median(oriented(scores, "accuracy")))
        metrics["chance_accuracy"] = 100 / self.workload.images.classes
        fields = {"selected": self.space.format(selection["pick"]), **self.training.fields()}
        if self.table is None or self.truth is None:
            return Outcome(metrics, fields, rows)
        ranking = rank_metrics(ranked, self.truth, self.table.live_sizes(self.architectures))
        ranking |= {f"kendall_tau_{name}": kendall_tau(oriented(scores, name), self.truth) for name in Scores._fields}
        if self.is_tuning:
            return Outcome({f"valid_{name}": value for name, value in ranking.items()} | metrics, fields, rows)
        ranking |= self._never_tuned_on(ranked, self.truth) | pick_metrics(selection["pick"], self.table)
        return Outcome(ranking | metrics, fields | self._references(self.table), rows)

    def _never_tuned_on(self, ranked: np.ndarray, truth: np.ndarray) -> dict[str, float | None]:
        reported = np.array([not is_for_tuning(self.space, each) for each in self.architectures])
        return {"kendall_tau_reporting": kendall_tau(ranked[reported], truth[reported])}

    def _references(self, table: Table) -> dict[str, Any]:
        return {"references": reference_rows(self.architectures, table, self.dataset)}

    def state_dict(self) -> dict[str, Any]:
        scores = {"scores": dict(self.book.known), "scored_weights": self.book.weights, "selection": self.selection}
        return super().state_dict() | self.training.state_dict() | scores

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.training.load_state_dict(state)
        self.book.known, self.selection = state["scores"], state["selection"]
        self.book.weights = state.get("scored_weights")
