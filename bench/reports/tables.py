"""Tables of means and of differences, for leaderboards and ablations alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bench.reports.cells import BLANK, SPREADS, SURVIVES, difference_cell, number_cell
from bench.reports.choices import Choices, TableChoices
from bench.reports.columns import SEEDS, TRIALS, Column, chosen_columns, mean_column
from bench.reports.document import Cell, Table
from bench.reports.metrics import Metric
from bench.reports.rows import PUBLISHED, Row
from bench.reports.view import References, View


def measured(metrics: Sequence[Metric], rows: Sequence[Row]) -> list[Metric]:
    return [metric for metric in metrics if any(row.values(metric.key) for row in rows)]


def leading_tables(
    name: str, view: View, metrics: Sequence[Metric], choices: Choices, subject: str, legend: str = ""
) -> Iterator[Table]:
    """The author's tables, or else one with this name. Without chosen columns, it has `metrics` and `legend`."""
    usual = [SEEDS, *[TRIALS] * any(row.tuning_trials for row in view.rows)]
    usual += [metric.key for metric in measured(metrics, view.rows)]
    for chosen_name, chosen in (choices.leading_tables or {name: choices}).items():
        caption = subject if chosen.columns else f"{subject} {legend}".strip()
        if (shown := view.showing(chosen.rows)).rows:
            yield rows_table(chosen_name, caption, shown, chosen_columns(shown, chosen.columns or usual), chosen)


def means_table(name: str, caption: str, view: View, metrics: Sequence[Metric], choices: Choices) -> Table | None:
    """Means of those metrics that were measured, for the rows that have any."""
    metrics = measured(metrics, view.rows)
    view = replace(view, rows=[row for row in view.rows if measured(metrics, [row])], winner=None)
    plain = TableChoices(spread=choices.spread, bold=False)
    return rows_table(name, caption, view, list(map(mean_column, metrics)), plain) if metrics else None


def rows_table(name: str, caption: str, view: View, columns: Sequence[Column], choices: TableChoices) -> Table:
    by_column = [[column.cell(row, choices.spread) for row in view.rows] for column in columns]
    if choices.bold:
        by_column = [_best_in_bold(cells, column.metric) for cells, column in zip(by_column, columns, strict=True)]
    names = [Cell(row.title, strong=choices.bold and row is view.winner) for row in view.rows]
    references = reference_lines(view.shown_references, [column.metric for column in columns])
    sentences = [
        caption if choices.caption is None else choices.caption + "." * (choices.caption[-1] not in ".?!"),
        SPREADS[choices.spread],
        "The best of a column is in bold." * any(cell.strong for cells in by_column for cell in cells),
        f"Differences are ± half of their own 95% interval, and those with {SURVIVES} survive Holm's correction."
        * any(column.is_difference for column in columns),
        *marks_explained(view, view.rows),
    ]
    header = ["Method", *(column.title for column in columns)]
    lines = list(zip(names, *by_column, strict=True))
    return Table(" ".join(filter(None, sentences)), header, lines, references, name)


def differences_table(view: View, partner: str) -> Table | None:
    """`partner` says what the rows are compared with, such as "baseline"."""
    comparison = view.comparisons[partner]
    against = {row: comparison.against[row] for row in view.rows if row in comparison.against}
    metrics = [metric for metric, found in comparison.differences.items() if any(found[row] for row in against)]
    if not metrics:
        return None
    partners = {other.name for other in against.values()}
    several = len(partners) > 1
    lines = [
        [Cell(row.title), *[Cell(other.title)] * several, Cell(f"{row.seeds} vs {other.seeds}", row.seeds)]
        + [difference_cell(comparison, row, metric) for metric in metrics]
        for row, other in against.items()
    ]
    pairing = ", paired by seed" if any(row.is_paired for row in against) else ""
    caption = (
        f"Difference from the {partner}{'' if several else ', ' + min(partners)}{pairing}, ± half of its own 95% "
        f"interval. Bold ones exclude zero, and those with {SURVIVES} also survive Holm's correction for their column."
    )
    header = ["Method", *[partner.capitalize()] * several, "Seeds", *(metric.title for metric in metrics)]
    explained = marks_explained(view, [*against, *(against.values() if several else ())])
    return Table(" ".join([caption, *explained]), header, lines, name=f"vs-{partner}")


def reference_lines(references: References, metrics: Sequence[Metric | None]) -> list[list[Cell]]:
    """A line for each reference that has any of the metrics. None stands for a column of something else."""
    lines = [
        [
            Cell(name),
            *(number_cell(values[each.key], each) if each and each.key in values else BLANK for each in metrics),
        ]
        for name, values in references.items()
    ]
    return [line for line in lines if any(cell is not BLANK for cell in line[1:])]


def marks_explained(view: View, rows: Iterable[Row]) -> list[str]:
    rows, sentences = list(rows), []
    if any(row.published_seeds for row in rows):
        sentences.append(f"Rows with {PUBLISHED} include runs published with ogl-bench.")
    if view.rounding and any(row.marks for row in rows):
        sentences.append(f"Unless marked otherwise, rows ran with {' and '.join(view.rounding)}.")
    return sentences


def _best_in_bold(cells: Sequence[Cell], metric: Metric | None) -> list[Cell]:
    """All that equal the best as they are printed, unless that is all of them."""
    if metric is None or not metric.better:
        return list(cells)
    merits = [
        None if cell.value is None else round(metric.better * cell.value / metric.unit, metric.digits) for cell in cells
    ]
    known = {merit for merit in merits if merit is not None}
    best = max(known) if len(known) > 1 else None
    return [replace(cell, strong=best is not None and merit == best) for cell, merit in zip(cells, merits, strict=True)]
