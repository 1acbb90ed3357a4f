"""Which runs may share a ranking, how its rows are ordered, their baselines, and whether one of them wins."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from bench.reports import statistics
from bench.reports.comparison import Comparison
from bench.reports.metrics import FINAL_ACCURACY, FORGETTING, INHERITED_ACCURACY, Metric, compared_metrics
from bench.reports.records import Run
from bench.reports.rows import Row, group_rows, group_runs, label_rows
from bench.reports.statistics import BySeed
from methods.errors import UserError, suggest

DEFAULT_BASELINE = "randomnas"
ACCURACY_ALLOWANCE = 1.0
"""Points of final accuracy that a winner may give up. A frozen network forgets nothing."""


@dataclass(frozen=True)
class Ranking:
    rows: list[Row]
    usual_settings: list[str]
    baselines: Comparison

    @cached_property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]

    @property
    def first(self) -> Run:
        """A run that stands for all in what they share."""
        return self.runs[0]

    @property
    def headline(self) -> Metric:
        return self.baselines.metrics[0]

    @cached_property
    def references(self) -> dict[str, dict[str, float | None]]:
        return next((run.references for run in self.runs if run.references), {})

    @cached_property
    def leader(self) -> Row | None:
        """The row that is shown to beat every other on the headline metric."""
        contenders = [row for row in self.rows if row.values(self.headline.key)]
        merits, stopped = (
            [_merits(row, self.headline) for row in contenders],
            any(row.was_stopped for row in contenders),
        )
        position = statistics.winner(merits, paired=self.rows[0].is_paired, stopped=stopped)
        return None if position is None else contenders[position]

    @cached_property
    def objection(self) -> str | None:
        """Why no row wins, or None if the leader does."""
        if self.headline == INHERITED_ACCURACY:
            return "there is no ground truth to judge by"
        if self.leader is None:
            if sum(row.seeds >= statistics.FEWEST_SEEDS_FOR_A_VERDICT for row in self.rows) < 2:
                return f"that needs two methods with at least {statistics.FEWEST_SEEDS_FOR_A_VERDICT} seeds"
            return "no method is shown to beat every other"
        if any(not row.values(self.headline.key) for row in self.rows):
            return "a rival has no result yet"
        if len(self.leader.values(self.headline.key)) < len({run.seed for run in self.leader.runs}):
            return "the leading method has seeds without a result"
        accuracies = {row: found.mean for row in self.rows if (found := row.estimate(FINAL_ACCURACY.key))}
        if max(accuracies.values(), default=0) - accuracies.get(self.leader, 0) > ACCURACY_ALLOWANCE:
            return "the method that forgets least ends more than a point below the best final accuracy"
        return None

    @property
    def winner(self) -> Row | None:
        return None if self.objection else self.leader


def rank(runs: Sequence[Run], baseline: str | None = None) -> list[Ranking]:
    """One ranking for each kind of run, protocol, data set and table. `baseline` is a row's label, or a method."""
    groups = group_runs(
        (run for run in runs if not run.is_tuning),
        lambda run: [run.kind != "rank", run.data.name, run.protocol, run.data.digest, run.table and run.table.digest],
    )
    if not groups:
        raise UserError(
            "These are all tuning runs, which never enter a leaderboard. "
            "Run the experiment file that `oglbench tune` wrote, and report those runs. --effects lists the trials."
        )
    rankings = [_ranking(group, baseline) for group in groups]
    names = {name for ranking in rankings for row in ranking.rows for name in (row.label, row.method)}
    if baseline is not None and baseline not in names:
        raise UserError(f"The baseline '{baseline}' is not among these runs. {suggest(baseline, names)}")
    return rankings


def _ranking(runs: list[Run], baseline: str | None) -> Ranking:
    rows, metrics = group_rows(runs), compared_metrics(runs)
    usual_settings = label_rows(rows)

    def place(row: Row) -> tuple[float, str]:
        merit = statistics.estimate(_merits(row, metrics[0]).values())
        return -merit.mean if merit else math.inf, row.label

    rows.sort(key=place)
    return Ranking(rows, usual_settings, Comparison(_baselines(rows, baseline), metrics))


def _merits(row: Row, metric: Metric) -> BySeed:
    """The row's values, signed so that higher is better."""
    sign = -1 if metric == FORGETTING else 1
    return {seed: sign * value for seed, value in row.values(metric.key).items()}


def _baselines(rows: list[Row], baseline: str | None) -> dict[Row, Row]:
    named = defaultdict(list)
    # In the order of labels, so that results have no say in which of two equally near rows is the baseline.
    for row in sorted(rows, key=lambda row: row.label):
        named[row.method].append(row)
    named.update({row.label: [row] for row in rows if row.label == baseline})
    against = {}
    for row in rows:
        candidates = named[
            baseline or (DEFAULT_BASELINE if row.method == row.sampler or row.trains_nothing else row.sampler)
        ]
        if row in candidates:
            # A tuned baseline is judged against itself before the tuning.
            candidates = [other for other in candidates if other.tuning_trials < row.tuning_trials]
        if candidates:
            against[row] = min(candidates, key=partial(_distance, row))
    return against


def _distance(row: Row, other: Row) -> tuple[int, int, bool]:
    """The budget comes first, or an add-on would be credited with what tuning alone gains."""
    return abs(row.tuning_trials - other.tuning_trials), row.disagreements(other), not row.builds_on(other)
