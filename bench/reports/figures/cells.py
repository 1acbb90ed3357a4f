"""The cells that the methods chose, drawn as graphs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bench.reports.document import Figure
from bench.reports.figures.canvas import MOST_SERIES, WIDTH, shown_note, wrap
from bench.reports.metrics import Metric
from bench.reports.rows import Row
from bench.space import architecture
from bench.space.architecture import CONV1, CONV3, EDGES, NONE, OPERATIONS, POOL, SKIP, Architecture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

MOST_SEEDS = 5
_NODES = {"in": (0.0, 0.0), "1": (1.0, 0.62), "2": (2.0, 0.62), "out": (3.0, 0.0)}
_LINES: dict[int, dict[str, Any]] = {
    CONV3: {"color": "#0072b2", "linestyle": "-", "linewidth": 3.2},
    CONV1: {"color": "#009e73", "linestyle": "-", "linewidth": 1.4},
    POOL: {"color": "#d55e00", "linestyle": "--", "linewidth": 1.8},
    SKIP: {"color": "#000000", "linestyle": ":", "linewidth": 1.6},
}


def chosen_cells(rows: Sequence[Row], accuracy: Metric) -> Figure | None:
    picks = {row: runs[:MOST_SEEDS] for row in rows if (runs := [run for run in row.finished if run.selected])}
    shown = list(picks)[:MOST_SERIES]

    def draw(canvas: "Canvas") -> None:
        # One set of axes for all, since each further one costs more time than its cell.
        axes = canvas.subplots()
        for line, row in enumerate(shown):
            top = -1.5 * line
            axes.text(-0.6, top + 0.3, wrap(row.label, 26), ha="right", va="center")
            for column, run in enumerate(picks[row]):
                _draw_cell(axes, architecture.parse(run.selected or ""), 4.0 * column, top)
                value = "" if (found := run.metric(accuracy.key)) is None else f": {found:.2f}%"
                note = f"seed {run.seed}{value}{', collapsed' if run.collapsed else ''}"
                axes.text(4.0 * column + 1.5, top - 0.36, note, ha="center", va="center", size=8)
        axes.set(xlim=(-0.5, 4.0 * MOST_SEEDS - 0.5), ylim=(0.9 - 1.5 * len(shown), 0.9))
        axes.set_axis_off()
        handles = [axes.plot([], [], **style)[0] for style in _LINES.values()]
        canvas.legend(handles, [OPERATIONS[operation] for operation in _LINES], loc="outside lower center", ncols=4)

    caption = (
        f"The chosen cells of up to {MOST_SEEDS} seeds, with their test accuracy where it is known. "
        f"Data flows from left to right, and dead edges are faint.{shown_note(len(shown), len(picks))}"
    )
    return Figure("chosen-cells", caption, (WIDTH, 0.4 + 1.15 * len(shown)), draw) if shown else None


def _draw_cell(axes: "Axes", cell: Architecture, left: float, top: float) -> None:
    places = [(left + x, top + y) for x, y in _NODES.values()]
    for (source, target), operation, live in zip(EDGES, cell, architecture.live(cell), strict=True):
        if operation != NONE:
            ends = zip(places[source], places[target], strict=True)
            axes.plot(*ends, alpha=0.25 if live == NONE else 1, **_LINES[operation])
    axes.plot(*zip(*places, strict=True), "o", markersize=15, color="black", markerfacecolor="white")
    for name, (x, y) in zip(_NODES, places, strict=True):
        axes.text(x, y, name, ha="center", va="center", size=6.5)
