"""Whether the methods that forget more also rank worse."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from bench.measuring.ranking import kendall_tau
from bench.reports.cells import SPREADS, count_cell, estimate_cell
from bench.reports.document import Cell, Table
from bench.reports.metrics import TAU, Metric
from bench.reports.records import Run
from bench.reports.rows import Row
from bench.reports.statistics import estimate

FEWEST_ROWS = 4


def correlations(rows: Sequence[Row], metric: Metric) -> list[float]:
    """One for each seed, across its supernets. Those share initial weights and batches, so seeds are the replicates."""
    supernets: dict[int, dict[Hashable, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for run in row.finished:
            if (value := run.metric(metric.key)) is not None and (tau := run.metric(TAU.key)) is not None:
                supernets[run.seed][_training(run) or row].append((value, tau))
    found = []
    for seed in sorted(supernets):
        points = [np.mean(each, 0) for each in supernets[seed].values()]
        if len(points) >= FEWEST_ROWS and (correlation := kendall_tau(*np.array(points).T)) is not None:
            found.append(correlation)
    return found


def _training(run: Run) -> Hashable:
    """Equal for methods that differ only in their pick, and so train one supernet. Empty if it was not monitored."""
    return frozenset(item for item in run.metrics.items() if item[0].startswith("forgetting_loss_"))


def association_table(rows: Sequence[Row], metrics: Sequence[Metric]) -> Table | None:
    lines = [
        [Cell(metric.title), count_cell(found.count), estimate_cell(found, TAU, sign="+")]
        for metric in metrics
        if (found := estimate(correlations(rows, metric)))
    ]
    caption = (
        "Does less forgetting go with better ranking? Then these are negative: Kendall's correlation of forgetting "
        f"with tau, across the rows of each seed. {SPREADS['interval']}"
    )
    return Table(caption, ["Forgetting", "Seeds", "Correlation"], lines, name="association") if lines else None
