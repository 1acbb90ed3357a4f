"""The paper's three figures of forgetting, for architectures that are trained in turn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from bench.reports.document import Figure
from bench.reports.figures.canvas import MOST_SERIES, add_legend, grid_size, panels, shown_note, wrap
from bench.reports.figures.curves import BANDS, Curve, curves_figure, mean_curve, plot_curves
from bench.reports.rows import Row
from bench.reports.sequences import cell_name, sequences

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

_PROJECTOR_TITLES = {
    "di_effective_rank": "DI: effective rank of the projector",
    "ogl_free_dimensions": "OGL: free dimensions",
}


def accuracy_in_turn(rows: Sequence[Row]) -> Figure | None:
    found = [sequence for row in rows for _, sequence in sequences(row)]
    if not found:
        return None
    turns = {f"accuracy_{turn}": turn for turn in range(max(len(sequence.cells) for sequence in found))}
    lengths = {sequence.steps for sequence in found}

    def shade_own_turn(axes: "Axes", key: str) -> None:
        axes.axvspan(turns[key] * min(lengths), (turns[key] + 1) * min(lengths), color="#f0f0f0", zorder=0)

    titles = {key: f"Accuracy of {cell_name(turn)} (%)" for key, turn in turns.items()}
    caption = "The cells train in turn, and all are tracked throughout."
    if len(lengths) > 1:
        return curves_figure("accuracy-in-turn", caption, rows, titles)
    return curves_figure(
        "accuracy-in-turn", f"{caption} Each one's own turn is shaded.", rows, titles, decorate=shade_own_turn
    )


def accuracy_by_overlap(rows: Sequence[Row]) -> Figure | None:
    measured = {row: curves for row in rows if (curves := _overlap_curves(row))}
    shown = list(measured)[:MOST_SERIES]
    labels = {shared: f"{shared} shared" for shared in sorted({shared for row in shown for shared in measured[row]})}
    columns = 3 if len(shown) in (5, 6, 9) else 4

    def draw(canvas: "Canvas") -> None:
        for axes, row in zip(panels(canvas, len(shown), columns, sharey=True), shown, strict=True):
            plot_curves(axes, measured[row])
            axes.set(title=wrap(row.label, 28), xlabel="Steps of B")
        canvas.axes[0].set_ylabel("Accuracy of A (%)")
        add_legend(canvas, labels)

    caption = f"A's accuracy while B trains, by the number of operations that they share. {BANDS}"
    size = grid_size(len(shown), columns, 2.9, len(labels))
    return Figure("accuracy-by-overlap", caption + shown_note(len(shown), len(measured)), size, draw) if shown else None


def room_to_learn(rows: Sequence[Row]) -> Figure | None:
    def start_at_zero(axes: "Axes", _: str) -> None:
        # On a cropped axis, a small loss of rank would look like a collapse.
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or 1)

    caption = "The dimensions in which each projection still lets the weights move."
    return curves_figure("room-to-learn", caption, rows, _PROJECTOR_TITLES, decorate=start_at_zero)


def _overlap_curves(row: Row) -> dict[int, Curve]:
    points = [
        (overlap.shared, seed, step, accuracy)
        for seed, sequence in sequences(row)
        for overlap in sequence.overlap or ()
        for step, accuracy in zip(overlap.steps, overlap.accuracy, strict=True)
    ]
    table = pd.DataFrame(points, columns=["shared", "seed", "step", "value"])
    return {int(shared): mean_curve(each) for shared, each in table.groupby("shared")}
