"""Numbers as the text of a table's cells."""

import math
from collections.abc import Sequence

from bench.reports.caveats import NEAR_CHANCE, UNINFORMATIVE, is_uninformative, marked, rests_on_chance
from bench.reports.choices import Spread
from bench.reports.comparison import Comparison
from bench.reports.document import Cell
from bench.reports.metrics import PASSES, Metric
from bench.reports.rows import Row
from bench.reports.statistics import Estimate

GAP = Cell("n/a")
BLANK = Cell("")
SURVIVES = "†"
SPREADS: dict[Spread, str] = {
    "interval": "Means over seeds ± half of their 95% interval.",
    "sd": "Means ± standard deviations over seeds.",
    "none": "Means over seeds.",
}


def count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", count)


def seeds_cell(row: Row) -> Cell:
    others = [f"{row.count(status)} {status}" for status in ("failed", "unfinished") if row.count(status)]
    return Cell(marked(str(row.seeds), others), row.seeds)


def number_cell(value: float | None, metric: Metric) -> Cell:
    return GAP if value is None else Cell(f"{value / metric.unit:z,.{metric.digits}f}", value)


def mean_cell(metric: Metric, row: Row, spread: Spread) -> Cell:
    return estimate_cell(row.estimate(metric.key), metric, "none" if metric == PASSES else spread, rows=[row])


def difference_cell(comparison: Comparison, row: Row, metric: Metric) -> Cell:
    found, survives = comparison.differences[metric][row], row in comparison.survivors[metric]
    strong = found is not None and found.differs_from_zero
    return estimate_cell(found, metric, rows=(row, comparison.against[row]), sign="+", strong=strong, survives=survives)


def estimate_cell(
    found: Estimate | None,
    metric: Metric,
    spread: Spread = "interval",
    *,
    rows: Sequence[Row] = (),
    sign: str = "",
    strong: bool = False,
    survives: bool = False,
) -> Cell:
    """`rows` are the one whose mean this is, or the two whose difference. If it lacks seeds of theirs, it says so."""
    if found is None:
        return GAP
    width = {"interval": found.margin, "sd": found.deviation, "none": math.nan}[spread]
    margin = "" if math.isnan(width) else f" ± {number_cell(width, metric).text}"
    text = f"{found.mean / metric.unit:{sign}z,.{metric.digits}f}{margin}{f' {SURVIVES}' * survives}"
    counts = [len(row.values(metric.key)) for row in rows]
    marks = {
        f"n={' vs '.join(map(str, counts))}": counts != [row.seeds for row in rows],
        UNINFORMATIVE: spread == "interval" and is_uninformative(found, metric.key, is_difference=len(rows) == 2),
        NEAR_CHANCE: rests_on_chance(metric.key, *rows),
    }
    return Cell(marked(text, [mark for mark, applies in marks.items() if applies]), found.mean, strong)
