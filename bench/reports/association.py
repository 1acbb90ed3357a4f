"""Whether the methods that forget more also rank worse."""

from collections.abc import Sequence

import numpy as np

from bench.measuring.ranking import kendall_tau
from bench.reports.document import Cell, Table
from bench.reports.metrics import TAU, Metric
from bench.reports.rows import Row
from bench.reports.statistics import estimate
from bench.reports.tables import INTERVALS, count_cell, estimate_cell

FEWEST_ROWS = 4


def correlations(rows: Sequence[Row], metric: Metric) -> list[float]:
    """One for each seed, across its rows. Runs of one seed share weights and batches, so seeds are the replicates."""
    pairs = [(row.values(metric.key), row.values(TAU.key)) for row in rows]
    found = []
    for seed in sorted({seed for _, taus in pairs for seed in taus}):
        points = [(values[seed], taus[seed]) for values, taus in pairs if seed in values and seed in taus]
        if len(points) >= FEWEST_ROWS and (correlation := kendall_tau(*np.array(points).T)) is not None:
            found.append(correlation)
    return found


def association_table(rows: Sequence[Row], metrics: Sequence[Metric]) -> Table | None:
    lines = [
        [Cell(metric.title), count_cell(found.count), estimate_cell(found, TAU, sign="+")]
        for metric in metrics
        if (found := estimate(correlations(rows, metric)))
    ]
    caption = (
        "Does less forgetting go with better ranking? Then these are negative: Kendall's correlation of forgetting "
        f"with tau, across the rows of each seed. {INTERVALS}"
    )
    return Table(caption, ["Forgetting", "Seeds", "Correlation"], lines) if lines else None
