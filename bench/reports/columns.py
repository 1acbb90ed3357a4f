"""The columns that a table of rows can have, found by the names that an author types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bench.reports import metrics
from bench.reports.cells import BLANK, count_cell, difference_cell, mean_cell, seeds_cell
from bench.reports.choices import Spread
from bench.reports.comparison import Comparison
from bench.reports.document import Cell
from bench.reports.metrics import Metric
from bench.reports.rows import Row, brief
from bench.reports.view import View

SEEDS, TRIALS = "seeds", "tuning_trials"


@dataclass(frozen=True)
class Column:
    key: str
    """As in the DataFrame."""
    title: str
    cell: Callable[[Row, Spread], Cell]
    metric: Metric | None = None
    """Set where the cells are its means."""
    is_difference: bool = False


def mean_column(metric: Metric) -> Column:
    return Column(metric.key, metric.title, partial(mean_cell, metric), metric)


def known_columns(view: View) -> dict[str, Column]:
    """By each name that stands for one."""
    columns = [
        Column(SEEDS, "Seeds", lambda row, _: seeds_cell(row)),
        Column(TRIALS, "Trials", lambda row, _: count_cell(row.tuning_trials)),
        *map(mean_column, metrics.recorded(view.runs)),
        *map(_setting_column, {key for row in view.rows for key in row.settings}),
    ]
    for partner, comparison in view.comparisons.items():
        columns.append(Column(partner, partner.capitalize(), partial(_partner_cell, comparison)))
        columns += [_difference_column(comparison, metric, partner) for metric in comparison.metrics]
    known = {column.key.casefold(): column for column in columns}
    short = {"tau": metrics.TAU.key, "pick": metrics.pick_accuracy(view.runs[0].data.name).key}
    short |= {
        f"{name}_vs_{partner}": f"{key}_vs_{partner}" for name, key in short.items() for partner in view.comparisons
    }
    short |= {"trials": TRIALS, "passes": metrics.PASSES.key}
    return known | {name: known[key.casefold()] for name, key in short.items() if key.casefold() in known}


def chosen_columns(view: View, names: Sequence[str]) -> list[Column]:
    """Those that the view's runs have, once each."""
    known = known_columns(view)
    return list(dict.fromkeys(known[name.casefold()] for name in names if name.casefold() in known))


def _setting_column(key: str) -> Column:
    return Column(key, key, lambda row, _: Cell(brief(row.settings[key])) if key in row.settings else BLANK)


def _partner_cell(comparison: Comparison, row: Row, _: Spread) -> Cell:
    return Cell(comparison.against[row].title) if row in comparison.against else BLANK


def _difference_column(comparison: Comparison, metric: Metric, partner: str) -> Column:
    def cell(row: Row, _: Spread) -> Cell:
        # Beside means, bold stands for the best value.
        return replace(difference_cell(comparison, row, metric), strong=False) if row in comparison.against else BLANK

    return Column(f"{metric.key}_vs_{partner}", f"{metric.title} vs {partner}", cell, is_difference=True)
