"""Train a supernet, let the method pick, and score architectures against the table."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.data.table import Table
from bench.jobs.job import Inputs, Job, Outcome, Pulse, Tick
from bench.measuring.monitor import Monitor, spread
from bench.measuring.ranking import kendall_tau, pick_metrics, rank_metrics
from bench.measuring.references import reference_rows
from bench.measuring.scoring import ScoreBook, Scores, declared, oriented, smoothed_space
from bench.measuring.settings import EvaluationSettings
from bench.runs.spec import RunSpec
from bench.space.architecture import ALL, EDGES, OPERATIONS, Architecture, index, parse, to_string
from bench.space.subsets import is_for_tuning, shuffled
from methods.contract import Judge
from methods.errors import UserError
from methods.method import Method

CURVE_POINTS = 100


def known_architectures(dataset: str, table: Table | None) -> list[Architecture]:
    return list(ALL) if table is None else [ALL[at] for at in np.flatnonzero(~np.isnan(table.valid[dataset]))]


def scored_architectures(evaluation: EvaluationSettings, dataset: str, table: Table | None) -> list[Architecture]:
    """The same for every method and seed."""
    wanted = evaluation.architectures if isinstance(evaluation.architectures, int) else math.inf
    chosen: list[Architecture] = []
    for architecture in shuffled(known_architectures(dataset, table)):
        if len(chosen) >= wanted:
            break
        if evaluation.split == "all" or is_for_tuning(architecture) == (evaluation.split == "tuning"):
            chosen.append(architecture)
    if not chosen:
        raise UserError(f"The table has no architecture in the {evaluation.split} split. Raise truth.architectures.")
    return chosen


def checked_pick(method: Method, judge: Judge) -> Architecture:
    pick = tuple(map(operator.index, method.pick(judge)))
    if len(pick) != len(EDGES) or not all(0 <= operation < len(OPERATIONS) for operation in pick):
        raise ValueError(f"pick() gave {pick}, which is not a path of the search space")
    return pick


class RankingJob(Job):
    def __init__(self, spec: RunSpec, inputs: Inputs, pulse: Pulse = lambda: None) -> None:
        super().__init__(spec, inputs, pulse)
        config, self.dataset = self.config, self.workload.images.name
        self.table = inputs.table
        self.is_tuning = config.evaluation.split == "tuning"
        self.truth: np.ndarray | None = None
        if self.table is not None:
            self.truth = (self.table.valid if self.is_tuning else self.table.test)[self.dataset]
        listed = [parse(text) for text in spec.architectures]
        self.architectures = listed or scored_architectures(config.evaluation, self.dataset, self.table)
        self.trainer = self.new_trainer(config.train, self.parts)
        self.book = ScoreBook(self.scorer(self.trainer.supernet, config.evaluation.images))
        self.monitor = Monitor(
            config.monitor,
            self.scorer(self.trainer.supernet, config.monitor.images),
            self.architectures[: config.monitor.panel],
            self.truth,
            config.evaluation.score,
            self.trainer.context.steps,
            spec.seed,
        )
        self.trained: dict[str, Any] | None = None
        self.selection: dict[str, Any] | None = None
        self.smoothed: np.ndarray | None = None

    def run(self, tick: Tick) -> Outcome:
        with self.clocks.running("train"):
            self._train(tick)
        # A pick that is interrupted starts again from this state, with the scores that it already has.
        self.trained = self.trained or self.trainer.state_dict()
        with self.clocks.running("selection"):
            self.selection = self.selection or self._select(tick)
        return self._outcome(self._score(tick), self.selection["pick"], self.selection["metrics"])

    def _score(self, tick: Tick) -> list[Scores]:
        with self.clocks.running("scoring"):
            return self.book.scores(self.architectures, lambda done, total: tick("scoring", done, total))

    def _train(self, tick: Tick) -> None:
        context = self.trainer.context
        logged = spread(CURVE_POINTS, context.steps)
        while context.step < context.steps:
            routes = self.trainer.step()
            if context.step in logged:
                with self.clocks.running("monitoring"):
                    self.log(context.step, self.trainer.take_curves())
            if self.config.monitor.enabled and context.step in self.monitor.due:
                with self.clocks.running("monitoring"):
                    self.log(context.step, self.monitor.measure(context.step, routes[0]))
            tick("training", context.step, context.steps)

    def _select(self, tick: Tick) -> dict[str, Any]:
        costs = self.trainer.costs()
        known = known_architectures(self.dataset, self.table)
        judge = Judge(partial(self._opinion, tick=tick), known if len(known) < len(ALL) else None)
        pick = checked_pick(self.trainer.method, judge)
        (inherited,) = self.book.scores([pick], partial(tick, "picking"))
        return {"pick": pick, "metrics": costs | {"selected_valid_accuracy": inherited.accuracy}}

    def _opinion(self, paths: Sequence[Architecture], tick: Tick) -> np.ndarray:
        cells, name = [tuple(map(int, path)) for path in paths], self.config.evaluation.score
        if name != "smoothed":
            return oriented(self.book.scores(cells, partial(tick, "picking")), name)
        if self.smoothed is None:
            self.smoothed = smoothed_space(self.architectures, self._score(tick))
        return self.smoothed[list(map(index, cells))]

    def _outcome(self, scores: list[Scores], pick: Architecture, costs: dict[str, Any]) -> Outcome:
        ranked = declared(self.config.evaluation.score, self.architectures, scores)
        rows = [
            (to_string(architecture), float(score), *each)
            for architecture, score, each in zip(self.architectures, ranked, scores, strict=True)
        ]
        metrics = costs | (self.monitor.summary() if self.config.monitor.enabled else {})
        metrics["median_accuracy"] = float(np.median(oriented(scores, "accuracy")))
        metrics["chance_accuracy"] = 100 / self.workload.images.classes
        fields: dict[str, Any] = {"selected": to_string(pick), **self.trainer.notices()}
        if self.table is None or self.truth is None:
            return Outcome(metrics, fields, rows)
        truth = self.truth[[index(architecture) for architecture in self.architectures]]
        ranking = rank_metrics(self.architectures, ranked, self.truth)
        ranking |= {f"kendall_tau_{name}": kendall_tau(oriented(scores, name), truth) for name in Scores._fields}
        if self.is_tuning:
            return Outcome({f"valid_{name}": value for name, value in ranking.items()} | metrics, fields, rows)
        reported = np.array([not is_for_tuning(architecture) for architecture in self.architectures])
        ranking["kendall_tau_reporting"] = kendall_tau(ranked[reported], truth[reported])
        fields["references"] = reference_rows(self.architectures, self.table, self.dataset)
        return Outcome(ranking | pick_metrics(pick, self.table) | metrics, fields, rows)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "trainer": self.trained or self.trainer.state_dict(),
            "monitor": self.monitor.state_dict(),
            "scores": dict(self.book.known),
            "selection": self.selection,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.trainer.load_state_dict(state["trainer"])
        self.monitor.load_state_dict(state["monitor"])
        self.book.known, self.selection = state["scores"], state["selection"]
