"""The cells that the methods chose, where their space can draw them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench.reports.document import Figure
from bench.reports.figures.canvas import MOST_SERIES, WIDTH, shown_note, wrap
from bench.reports.metrics import Metric
from bench.reports.rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

MOST_SEEDS = 5


def chosen_cells(rows: Sequence[Row], accuracy: Metric) -> Figure | None:
    space = rows[0].runs[0].space
    if space is None or (drawing := space.drawing) is None:
        return None
    picks = {row: runs[:MOST_SEEDS] for row in rows if (runs := [run for run in row.finished if run.selected])}
    shown = list(picks)[:MOST_SERIES]

    def draw(canvas: "Canvas") -> None:
        # One set of axes for all, since each further one costs more time than its cell.
        axes = canvas.subplots()
        for line, row in enumerate(shown):
            top = -1.5 * line
            axes.text(-0.6, top + 0.3, wrap(row.label, 26), ha="right", va="center")
            for column, run in enumerate(picks[row]):
                drawing.draw(axes, space.parse(run.selected or ""), 4.0 * column, top)
                value = "" if (found := run.metric(accuracy.key)) is None else f": {found:.2f}%"
                note = f"seed {run.seed}{value}{', collapsed' if run.collapsed else ''}"
                axes.text(4.0 * column + 1.5, top - 0.36, note, ha="center", va="center", size=8)
        axes.set(xlim=(-0.5, 4.0 * MOST_SEEDS - 0.5), ylim=(0.9 - 1.5 * len(shown), 0.9))
        axes.set_axis_off()
        handles = drawing.legend(axes)
        canvas.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=4)

    caption = (
        f"The chosen cells of up to {MOST_SEEDS} seeds, with their test accuracy where it is known. "
        f"{drawing.caption}{shown_note(len(shown), len(picks))}"
    )
    return Figure("chosen-cells", caption, (WIDTH, 0.4 + 1.15 * len(shown)), draw) if shown else None
