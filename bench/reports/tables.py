"""Tables of means and of differences, for leaderboards and ablations alike."""

import math
from collections.abc import Mapping, Sequence

from bench.reports.caveats import NEAR_CHANCE, UNINFORMATIVE, is_uninformative, marked, rests_on_chance
from bench.reports.comparison import Comparison
from bench.reports.document import Cell, Table
from bench.reports.metrics import PASSES, Metric
from bench.reports.rows import Row
from bench.reports.statistics import Estimate

GAP = Cell("n/a")
BLANK = Cell("")
INTERVALS = "Means over seeds ± half of their 95% interval."
SURVIVES = "†"

References = Mapping[str, Mapping[str, float | None]]


def count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", count)


def number_cell(value: float | None, metric: Metric) -> Cell:
    return GAP if value is None else Cell(f"{value / metric.unit:z,.{metric.digits}f}", value)


def estimate_cell(
    found: Estimate | None,
    metric: Metric,
    *,
    rows: Sequence[Row] = (),
    sign: str = "",
    strong: bool = False,
    survives: bool = False,
) -> Cell:
    """`rows` are the one whose mean this is, or the two whose difference. If it lacks seeds of theirs, it says so."""
    if found is None:
        return GAP
    margin = "" if math.isnan(found.margin) else f" ± {number_cell(found.margin, metric).text}"
    text = f"{found.mean / metric.unit:{sign}z,.{metric.digits}f}{margin}{f' {SURVIVES}' * survives}"
    counts = [len(row.values(metric.key)) for row in rows]
    marks = {
        f"n={' vs '.join(map(str, counts))}": counts != [row.seeds for row in rows],
        UNINFORMATIVE: is_uninformative(found, metric.key, is_difference=len(rows) == 2),
        NEAR_CHANCE: rests_on_chance(metric.key, *rows),
    }
    return Cell(marked(text, [mark for mark, applies in marks.items() if applies]), found.mean, strong)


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
        + [_mean_cell(row, metric, interval=metric != PASSES) for metric in metrics]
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
    lines = [
        [Cell(row.label), *(_mean_cell(row, metric, interval=intervals) for metric in metrics)]
        for row in rows
        if row.finished
    ]
    header = ["Method", *(metric.title for metric in metrics)]
    return Table(caption, header, lines, reference_cells(references or {}, metrics)) if metrics else None


def differences_table(comparison: Comparison, partner: str) -> Table | None:
    """`partner` says what the rows are compared with, such as "baseline"."""
    differences = {metric: found for metric, found in comparison.differences.items() if any(found.values())}
    if not differences:
        return None
    partners = {other.label for other in comparison.against.values()}
    several = len(partners) > 1
    lines = []
    for row, other in comparison.against.items():
        line = [Cell(row.label), *[Cell(other.label)] * several, Cell(f"{row.seeds} vs {other.seeds}", row.seeds)]
        for metric, by_row in differences.items():
            found, survives = by_row[row], row in comparison.survivors[metric]
            strong = found is not None and found.differs_from_zero
            line.append(estimate_cell(found, metric, rows=(row, other), sign="+", strong=strong, survives=survives))
        lines.append(line)
    pairing = ", paired by seed" if any(row.is_paired for row in comparison.against) else ""
    caption = (
        f"Difference from the {partner}{'' if several else ', ' + min(partners)}{pairing}, ± half of its own 95% "
        f"interval. Bold ones exclude zero, and those with {SURVIVES} also survive Holm's correction for their column."
    )
    header = ["Method", *[partner.capitalize()] * several, "Seeds", *(metric.title for metric in differences)]
    return Table(caption, header, lines)


def _mean_cell(row: Row, metric: Metric, *, interval: bool) -> Cell:
    found = row.estimate(metric.key)
    return estimate_cell(found, metric, rows=[row]) if interval else number_cell(found.mean if found else None, metric)


def _seeds_cell(row: Row) -> Cell:
    others = [f"{row.count(status)} {status}" for status in ("failed", "unfinished") if row.count(status)]
    return Cell(f"{row.seeds} ({', '.join(others)})" if others else str(row.seeds), row.seeds)
