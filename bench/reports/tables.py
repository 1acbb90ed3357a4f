"""Tables of means and of paired differences, for leaderboards and ablations alike."""

import math
from collections.abc import Mapping, Sequence

from bench.reports.comparison import Comparison
from bench.reports.document import Cell, Table
from bench.reports.metrics import Metric
from bench.reports.rows import Row
from bench.reports.statistics import Estimate

GAP = Cell("n/a")
BLANK = Cell("")
INTERVALS = "Means over seeds ± half of their 95% interval."

References = Mapping[str, Mapping[str, float | None]]


def count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", count)


def number_cell(value: float | None, metric: Metric) -> Cell:
    return GAP if value is None else Cell(f"{value / metric.unit:z,.{metric.digits}f}", value)


def estimate_cell(
    found: Estimate | None, metric: Metric, *, expected: int = 0, sign: str = "", strong: bool = False
) -> Cell:
    """A mean of fewer values than were `expected` says how many it has."""
    if found is None:
        return GAP
    count = f" (n={found.count})" if found.count < expected else ""
    margin = "" if math.isnan(found.margin) else f" ± {number_cell(found.margin, metric).text}"
    return Cell(f"{found.mean / metric.unit:{sign}z,.{metric.digits}f}{margin}{count}", found.mean, strong)


def measured(metrics: Sequence[Metric], rows: Sequence[Row]) -> list[Metric]:
    return [metric for metric in metrics if any(row.values(metric.key) for row in rows)]


def reference_cells(references: References, metrics: Sequence[Metric], blanks: int = 0) -> list[list[Cell]]:
    """A line for each reference that has any of the metrics. It leaves `blanks` columns empty after its name."""
    return [
        [
            Cell(name),
            *[BLANK] * blanks,
            *(number_cell(values[metric.key], metric) if metric.key in values else BLANK for metric in metrics),
        ]
        for name, values in references.items()
        if any(metric.key in values for metric in metrics)
    ]


def main_table(
    caption: str, rows: Sequence[Row], metrics: Sequence[Metric], references: References, winner: Row | None = None
) -> Table:
    """Means, after each row's seed count and tuning budget."""
    metrics = measured(metrics, rows)
    lines = [
        [Cell(row.label, strong=row is winner), _seeds_cell(row), count_cell(row.tuning_trials)]
        + [estimate_cell(row.estimate(metric.key), metric, expected=row.seeds) for metric in metrics]
        for row in rows
    ]
    header = ["Method", "Seeds", "Trials", *(metric.title for metric in metrics)]
    return Table(f"{caption} {INTERVALS}", header, lines, reference_cells(references, metrics, blanks=2))


def means_table(
    caption: str,
    rows: Sequence[Row],
    metrics: Sequence[Metric],
    references: References | None = None,
    *,
    intervals: bool = True,
) -> Table | None:
    """Means of those metrics that were measured, if any was."""
    metrics = measured(metrics, rows)

    def cell(row: Row, metric: Metric) -> Cell:
        found = row.estimate(metric.key)
        if intervals:
            return estimate_cell(found, metric, expected=row.seeds)
        return number_cell(found.mean if found else None, metric)

    lines = [[Cell(row.label), *(cell(row, metric) for metric in metrics)] for row in rows if row.finished]
    header = ["Method", *(metric.title for metric in metrics)]
    return Table(caption, header, lines, reference_cells(references or {}, metrics)) if metrics else None


def differences_table(comparison: Comparison, partner: str) -> Table | None:
    """Paired differences. `partner` says what the rows are compared with, such as "baseline"."""
    differences = {metric: found for metric, found in comparison.differences.items() if any(found.values())}
    if not differences:
        return None
    partners = {other.label for other in comparison.against.values()}
    several = len(partners) > 1
    lines = []
    for row, other in comparison.against.items():
        pairs = comparison.pairs(row)
        line = [Cell(row.label), *[Cell(other.label)] * several, count_cell(pairs)]
        for metric, by_row in differences.items():
            found = by_row[row]
            is_supported = found is not None and found.differs_from_zero
            line.append(estimate_cell(found, metric, expected=pairs, sign="+", strong=is_supported))
        lines.append(line)
    caption = (
        f"Difference from the {partner}{'' if several else ', ' + min(partners)}, paired by seed. "
        "The intervals of a column hold together at 95%, and bold ones exclude zero."
    )
    header = ["Method", *[partner.capitalize()] * several, "Pairs", *(metric.title for metric in differences)]
    return Table(caption, header, lines)


def _seeds_cell(row: Row) -> Cell:
    others = [f"{row.count(status)} {status}" for status in ("failed", "unfinished") if row.count(status)]
    return Cell(f"{row.seeds} ({', '.join(others)})" if others else str(row.seeds), row.seeds)
