"""How the rows of a ranking are ordered, their baselines, and whether one of them wins."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.reports import statistics
from bench.reports.comparison import Comparison
from bench.reports.labels import label_rows, mark_rounding, named
from bench.reports.metrics import FINAL_ACCURACY, INHERITED_ACCURACY, Metric, compared_metrics
from bench.reports.nearness import Candidates
from bench.reports.protocols import Peers, nearest, peers_among
from bench.reports.records import Run
from bench.reports.rows import Row, group_rows
from bench.reports.statistics import BySeed
from bench.reports.view import View
from methods.errors import UserError, suggest

DEFAULT_BASELINE = "randomnas"
ACCURACY_ALLOWANCE = 1.0
"""Points of final accuracy that a winner may give up. A frozen network forgets nothing."""


@dataclass(frozen=True)
class Ranking:
    peers: Peers
    rows: list[Row]
    usual_settings: list[str]
    usual_rounding: list[str]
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

    @property
    def view(self) -> View:
        return View(self.rows, {"baseline": self.baselines}, self.references, self.winner, self.usual_rounding)


def rank(runs: Sequence[Run], baseline: str | None = None) -> list[Ranking]:
    """One ranking for each set of runs that may share a table. `baseline` is a row's label, or a method."""
    groups = peers_among([run for run in runs if not run.is_tuning])
    own = [group for group in groups if group.has_own_runs]
    if not own and any(run.is_own for run in runs):
        raise UserError(
            "These are all tuning runs, which never enter a leaderboard. "
            "Run the experiment file that `oglbench tune` wrote, and report those runs. --effects lists the trials."
        )
    rankings = [_ranking(group, baseline) for group in ([*own, *_published_beside(own, groups)] if own else groups)]
    rows = [row for ranking in rankings for row in ranking.rows]
    if baseline is not None and not named(rows, baseline):
        names = {row.name for row in rows}
        raise UserError(f"The baseline '{baseline}' is not among these runs. {suggest(baseline, names)}")
    return rankings


def _published_beside(own: Sequence[Peers], groups: Sequence[Peers]) -> list[Peers]:
    """Of the published tables that none of the reader's runs join, the nearest to each set that joins none."""
    published = [group for group in groups if group.published]
    closest = {id(nearest(group, published)) for group in own if not group.published}
    return [group for group in published if id(group) in closest and not group.has_own_runs]


def _ranking(peers: Peers, baseline: str | None) -> Ranking:
    rows, metrics = group_rows(peers.runs), compared_metrics(peers.runs)
    usual_rounding = mark_rounding(rows)
    usual_settings = label_rows(rows)

    def place(row: Row) -> tuple[float, str]:
        merit = statistics.estimate(_merits(row, metrics[0]).values())
        return -merit.mean if merit else math.inf, row.label

    rows.sort(key=place)
    return Ranking(peers, rows, usual_settings, usual_rounding, Comparison(_baselines(rows, baseline), metrics))


def _merits(row: Row, metric: Metric) -> BySeed:
    """The row's values, signed so that higher is better."""
    return {seed: metric.better * value for seed, value in row.values(metric.key).items()}


def _baselines(rows: list[Row], baseline: str | None) -> dict[Row, Row]:
    # In the order of labels, so that results have no say in which of two equally near rows is the baseline.
    ordered = sorted(rows, key=lambda row: row.label)
    by_name = defaultdict(list, {} if baseline is None else {baseline: named(ordered, baseline)})
    for row in ordered if baseline is None else ():
        by_name[row.method].append(row)
    pools = {name: Candidates(found) for name, found in by_name.items() if found}
    against = {}
    for row in rows:
        is_alone = row.method == row.sampler or row.trains_nothing
        name = baseline or (DEFAULT_BASELINE if is_alone else row.plainer_method(pools))
        if (pool := pools.get(name)) is None:
            continue
        # A tuned baseline is judged against itself before the tuning.
        among = pool.trials < row.tuning_trials if row in pool else None
        # The budget comes first, or an add-on would be credited with what tuning alone gains.
        if partner := pool.best(row, abs(pool.trials - row.tuning_trials), pool.disagreements(row), among=among):
            against[row] = partner
    return against
