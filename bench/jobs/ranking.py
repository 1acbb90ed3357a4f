"""Train a supernet if the method has a sampler, pick, and score architectures against the table."""

import operator
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np
import torch

from bench.data.images import load_images
from bench.data.official import OFFICIAL
from bench.jobs.job import Inputs, Job, Outcome, Pulse, Tick
from bench.jobs.scored import scored_architectures
from bench.jobs.supernet_training import SupernetTraining
from bench.measuring.fresh import FreshNetworks
from bench.measuring.inherited import Inherited
from bench.measuring.rankers import Jury
from bench.measuring.ranking import Metrics, kendall_tau, pick_metrics, rank_metrics
from bench.measuring.references import reference_rows
from bench.measuring.scoring import ScoreBook, Scores, oriented
from bench.runs.spec import RunSpec
from bench.spaces.space import Architecture, Space
from bench.spaces.table import Table
from bench.training.batches import Pixels
from bench.training.trainer import shape_of
from methods.contract import Judge, Path
from methods.ranking import RankerContext
from methods.selection import climb

_UNTRAINED = {"steps": 0, "forward_passes": 0, "backward_passes": 0, "train_seconds": 0.0}


def checked(path: Sequence[int], space: Space, source: str = "pick() gave") -> Architecture:
    if not space.holds(found := tuple(map(operator.index, path))):
        raise ValueError(f"{source} {found}, which is not a path of the search space")
    return found


def _in_round(tick: Tick, number: int) -> Tick:
    """A search does not say how often it will ask for scores, so each round has a count of its own."""
    return tick if number == 1 else lambda phase, done, total: tick(f"{phase} (round {number})", done, total)


class RankingJob(Job):
    JURY = Jury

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
        self.rules = self.space.rules(shape_of(self.config.network, self.workload.images))
        self.training = SupernetTraining(self, self.architectures, self.truth) if self.parts else None
        if self.training:
            self.trainer = self.training.trainer
            book = ScoreBook(self.scorer(self.trainer.supernet, evaluation.images))
            self.inherited = Inherited(book, self.architectures)
        self.jury = None
        if inputs.rankers:
            self.jury = self.JURY(inputs.rankers, self._ranker_context, self.space, self.architectures, spec.seed)
        self.uses_weights = not inputs.rankers or any(kind.needs == "a supernet" for kind, _ in inputs.rankers)
        self.selection: dict[str, Any] | None = None

    def _ranker_context(self, seed: int) -> RankerContext:
        return RankerContext(
            self.rules,
            lambda size: FreshNetworks(self.space, self._pixels, self.workload.images.classes, size, seed),
            self.trainer.supernet if self.training else None,
            lambda name, paths: self.inherited(name, paths),
            lambda: self.trainer.method.sampler.learned_gates(),
        )

    @cached_property
    def _pixels(self) -> Pixels:
        """For rankers' own networks: official images at their full size, and never in bfloat16."""
        images = load_images(self.dataset) if self.dataset in OFFICIAL else self.workload.images
        return Pixels(
            images, images.train, self.workload.device, torch.promote_types(self.workload.dtype, torch.float32)
        )

    def run(self, tick: Tick) -> Outcome:
        if self.jury:
            with self.clocks.running("scoring"):
                self.jury.try_out()
        if self.training:
            self.training.run(tick)
        # A pick that is interrupted starts again from the trained state, with the scores that it already has.
        with self.clocks.running("selection"):
            self.selection = self.selection or self._select(tick)
        return self._outcome(self._ranked(tick), self.selection)

    def take_training(self, state: dict[str, Any], origin: str) -> None:
        if self.training:
            self.training.take_over(state, origin)

    def _ranked(self, tick: Tick) -> np.ndarray:
        with self.clocks.running("scoring"):
            return self._scores(self.architectures, "scoring", tick)

    def _scores(self, paths: Sequence[Architecture], phase: str, tick: Tick) -> np.ndarray:
        if self.training:
            self.inherited.progress = partial(tick, phase)
        if self.jury:
            return self.jury.scores(paths, lambda ranker, done, total: tick(f"{phase} by {ranker}", done, total))
        return self.inherited(self.config.evaluation.score, paths)

    def _opinion(self, paths: Sequence[Path], tick: Tick) -> np.ndarray:
        self._follow_weights()
        if self.jury or self.config.evaluation.score == "smoothed":
            self._ranked(tick)  # These need it anyway, and it belongs on the clock of the scoring.
        asked = [checked(tuple(map(int, path)), self.space, "judge.score() was given") for path in paths]
        return self._scores(asked, "picking", tick)

    def _follow_weights(self) -> None:
        if self.training and self.inherited.forget_if_outdated() and self.jury:
            self.jury.forget_supernet()

    def _pick(self, judge: Judge) -> Architecture:
        search = partial(climb, self.architectures, self.rules)
        if not self.training:
            return checked(search(judge), self.space)
        return checked(self.trainer.method.pick(judge, search if self.jury else None), self.space)

    def _candidates(self) -> list[Architecture] | None:
        """A pick stays within a partial table, unless that is a published sample and the pick is to be retrained."""
        known = self.table.known(self.dataset) if self.table and not self.table.is_for_reporting else []
        return known if 0 < len(known) < self.space.count else None

    def _select(self, tick: Tick) -> dict[str, Any]:
        metrics: dict[str, float] = self.trainer.costs() if self.training else dict(_UNTRAINED)
        rounds = count(1)
        pick = self._pick(Judge(lambda paths: self._opinion(paths, _in_round(tick, next(rounds))), self._candidates()))
        if self.training:
            self._follow_weights()
            self.inherited.progress = partial(tick, "picking")
            metrics["selected_valid_accuracy"] = self.inherited.all_scores([pick])[0].accuracy
            self.training.keep_changed_weights()
        return {"pick": pick, "metrics": metrics}

    def _outcome(self, ranked: np.ndarray, selection: dict[str, Any]) -> Outcome:
        with self.clocks.running("scoring"):
            inherited = self.inherited.all_scores(self.architectures) if self.uses_weights else []
        oriented_scores = {name: oriented(inherited, name) for name in Scores._fields if inherited}
        columns = {name: [getattr(each, name) for each in inherited] or [None] * len(ranked) for name in Scores._fields}
        own = self.jury.each(self.architectures, lambda *_: None) if self.jury else {}
        columns |= {name: values.tolist() for name, values in own.items() if name not in columns}
        scores = {"arch": list(map(self.space.format, self.architectures)), "score": ranked.tolist(), **columns}

        metrics = selection["metrics"] | (self.training.metrics() if self.training else {})
        metrics["median_accuracy"] = float(np.median(oriented_scores["accuracy"])) if inherited else None
        metrics["chance_accuracy"] = 100 / self.workload.images.classes
        fields = {"selected": self.space.format(selection["pick"]), **(self.training.fields() if self.training else {})}
        if self.table is None or self.truth is None:
            return Outcome(metrics, fields, scores)
        ranking = rank_metrics(ranked, self.truth, self.table.live_sizes(self.architectures))
        ranking |= {
            f"kendall_tau_{name}": kendall_tau(each, self.truth) for name, each in (own | oriented_scores).items()
        }
        if self.is_tuning:
            return Outcome({f"valid_{name}": value for name, value in ranking.items()} | metrics, fields, scores)
        reported = np.array([not self.table.is_for_tuning(each) for each in self.architectures])
        ranking["kendall_tau_reporting"] = kendall_tau(ranked[reported], self.truth[reported])
        ranking |= pick_metrics(selection["pick"], self.table)
        fields["references"] = self._references(self.table)
        return Outcome(ranking | metrics, fields, scores)

    def _references(self, table: Table) -> dict[str, Metrics]:
        return reference_rows(self.architectures, table, self.dataset)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"selection": self.selection}
        if self.jury:
            state["rankers"] = {name: dict(known) for name, known in self.jury.known.items()}
        return state | (self.training.state_dict() | self.inherited.book.state_dict() if self.training else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.selection = state["selection"]
        if self.jury:
            self.jury.known = state["rankers"]
        if self.training:
            self.training.load_state_dict(state)
            self.inherited.book.load_state_dict(state)
