"""Architectures trained in turn: the accuracy matrix, and the final order beside the order when trained alone."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from bench.reports.cells import BLANK, SPREADS, estimate_cell
from bench.reports.choices import Spread
from bench.reports.document import Block, Bullets, Cell, Code, Table
from bench.reports.metrics import FINAL_ACCURACY
from bench.reports.rows import Row, by_seed
from bench.reports.statistics import estimate
from bench.runs.record import SequenceRecord


def cell_name(position: int) -> str:
    return chr(ord("A") + position) if position < 26 else f"cell {position + 1}"


def sequences(row: Row) -> list[tuple[int, SequenceRecord]]:
    """Each finished run's seed and sequence."""
    return [(run.seed, run.sequence) for run in row.finished if run.sequence]


def sequence_blocks(rows: Sequence[Row], spread: Spread) -> list[Block]:
    """The cells and their accuracies. Rows whose own settings name other cells get a table of their own."""
    by_cells: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        if found := sequences(row):
            by_cells.setdefault(tuple(found[0][1].cells), []).append(row)
    blocks: list[Block] = []
    for number, (cells, group) in enumerate(by_cells.items()):
        names = Bullets([[f"{cell_name(position)}: ", Code(cell)] for position, cell in enumerate(cells)])
        blocks += [_matrix("accuracies" + f"-of-set{number + 1}" * (number > 0), group, len(cells), spread), names]
    return blocks


def _matrix(name: str, rows: Sequence[Row], count: int, spread: Spread) -> Table:
    lines = []
    for row in rows:
        for turn in range(count):
            *accuracies, order = _accuracies(
                [(seed, each.accuracy[turn]) for seed, each in sequences(row)], spread, turn
            )
            lines.append([Cell(row.title), Cell(cell_name(turn)), *accuracies, order if turn == count - 1 else BLANK])
    alone = {row.name: [(seed, each.alone) for seed, each in sequences(row) if each.alone] for row in rows}
    alone = {label: found for label, found in alone.items() if found}
    references = [
        [Cell("trained alone" if len(alone) == 1 else f"trained alone, {label}"), BLANK, *_accuracies(found, spread)]
        for label, found in alone.items()
    ]
    header = ["Method", "After", *map(cell_name, range(count)), "Order"]
    caption = "Accuracy (%) of each cell after each turn, with its own turn in bold, and the final order, best first."
    return Table(f"{caption} {SPREADS[spread]}", header, lines, references, name)


def _accuracies(runs: Sequence[tuple[int, Sequence[float]]], spread: Spread, trained: int | None = None) -> list[Cell]:
    """A mean for each cell, then the order of those means."""
    columns = [by_seed((seed, each[cell]) for seed, each in runs).values() for cell in range(len(runs[0][1]))]
    cells = [
        estimate_cell(estimate(column), FINAL_ACCURACY, spread, strong=cell == trained)
        for cell, column in enumerate(columns)
    ]
    return [*cells, Cell(_order(map(fmean, columns)))]


def _order(means: Iterable[float]) -> str:
    names: dict[float, list[str]] = {}
    for position, mean in enumerate(means):
        names.setdefault(mean, []).append(cell_name(position))
    return " ".join("=".join(names[mean]) for mean in sorted(names, reverse=True))
