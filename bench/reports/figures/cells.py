"""The cells that the methods chose, where their space can draw them."""

from typing import TYPE_CHECKING

from bench.reports.document import Figure, Paragraph, left_out_figure
from bench.reports.figures.canvas import MOST_PANELS, WIDTH, shown_note, wrap
from bench.reports.lineup import Lineup
from bench.reports.metrics import Metric

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

UNITS_ACROSS = 20
"""Of a drawing's own units."""


def chosen_cells(lineup: Lineup, accuracy: Metric) -> Figure | Paragraph:
    space = lineup.rows[0].runs[0].space
    if space is None or (drawing := space.drawing) is None:
        return left_out_figure("the chosen cells", "this space has no drawing.")
    picks = {row: runs for row in lineup.rows if (runs := [run for run in row.finished if run.selected])}
    if not (shown := lineup.few(MOST_PANELS, picks.__contains__)):
        return left_out_figure("the chosen cells", "no run has picked one yet.")
    pitch = drawing.width + 1
    seeds = max(1, int(UNITS_ACROSS / pitch))

    def draw(canvas: "Canvas") -> None:
        # One set of axes for all, since each further one costs more time than its cell.
        axes = canvas.subplots()
        for line, row in enumerate(shown):
            top = -1.5 * line
            axes.text(-0.6, top + 0.3, wrap(lineup.label(row), 26), ha="right", va="center")
            for column, run in enumerate(picks[row][:seeds]):
                drawing.draw(axes, space.parse(run.selected or ""), pitch * column, top)
                value = "" if (found := run.metric(accuracy.key)) is None else f": {found:.2f}%"
                note = f"seed {run.seed}{value}{', collapsed' if run.collapsed else ''}"
                axes.text(pitch * column + drawing.width / 2, top - 0.36, note, ha="center", va="center", size=8)
        axes.set(xlim=(-0.5, pitch * seeds - 0.5), ylim=(0.9 - 1.5 * len(shown), 1.05))
        axes.set_axis_off()
        handles = drawing.legend(axes)
        canvas.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=4)

    caption = (
        f"The chosen cells of up to {seeds} seeds, with their test accuracy where it is known. "
        f"{drawing.caption}{shown_note(len(shown), len(picks))}"
    )
    return Figure("chosen-cells", caption, (WIDTH, 0.4 + 1.15 * len(shown)), draw)
