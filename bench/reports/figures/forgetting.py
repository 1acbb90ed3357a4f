"""The paper's three figures of forgetting, for architectures that are trained in turn."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bench.reports.document import Figure, Paragraph, left_out_figure
from bench.reports.figures.canvas import GREY, MOST_PANELS, add_legend, grid_size, panels, shown_note, wrap
from bench.reports.figures.curves import BANDS, Curve, curves_figure, mean_curve, plot_curves, small_multiples
from bench.reports.lineup import Lineup
from bench.reports.records import Run
from bench.reports.rows import Row
from bench.reports.sequences import cell_name, sequences

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

_PROJECTOR_TITLES = {
    "di_effective_rank": "DI: effective rank of a projector",
    "ogl_free_dimensions": "OGL: free dimensions of a space",
    "di_share": "DI: as a share of all dimensions (%)",
    "ogl_share": "OGL: as a share of all dimensions (%)",
}
_SHARES = {
    "di_share": ("di_effective_rank", ["di_dimensions"]),
    "ogl_share": ("ogl_free_dimensions", ["ogl_free_dimensions", "ogl_rank"]),
}
"""The free dimensions, and the curves that add up to all dimensions."""


def accuracy_in_turn(lineup: Lineup) -> Iterator[Figure | Paragraph | None]:
    """The whole curves, and a close view of what follows each turn, since a few points hardly show in the first."""
    found = [sequence for row in lineup.rows for _, sequence in sequences(row)]
    turns = {f"accuracy_{turn}": turn for turn in range(max((len(each.cells) for each in found), default=0))}
    titles = {key: f"Accuracy of {cell_name(turn)} (%)" for key, turn in turns.items()}
    caption = "The cells train in turn, and all are tracked throughout."
    lacking = left_out_figure("accuracy in turn", "no finished run has its curves.csv.")
    if len({sequence.steps for sequence in found}) != 1:
        yield curves_figure("accuracy-in-turn", caption, lineup, titles) or lacking
        return
    length = found[0].steps

    def mark_own_turn(axes: "Axes", key: str) -> None:
        axes.axvspan(turns[key] * length, (turns[key] + 1) * length, ymin=0.975, color=GREY)

    def zoom_past_own_turn(axes: "Axes", key: str) -> None:
        points = np.concatenate([line.get_xydata() for line in axes.lines])
        later = points[points[:, 0] >= (turns[key] + 1) * length]
        if len(later):
            axes.ignore_existing_data_limits = True
            axes.update_datalim(later)
            axes.autoscale_view()

    yield (
        curves_figure(
            "accuracy-in-turn", f"{caption} The bar marks a cell's own turn.", lineup, titles, decorate=mark_own_turn
        )
        or lacking
    )
    earlier = dict(list(titles.items())[:-1])
    caption = "The same curves, from the end of each cell's own turn."
    yield curves_figure("accuracy-after-turn", caption, lineup, earlier, decorate=zoom_past_own_turn)
    yield small_multiples("accuracy-by-row", lineup, *next(iter(titles.items())))


def accuracy_by_overlap(lineup: Lineup) -> Figure | Paragraph:
    measured = {row: curves for row in lineup.rows if (curves := _overlap_curves(row))}
    if not (shown := lineup.few(MOST_PANELS, measured.__contains__)):
        return left_out_figure("accuracy by overlap", "no finished run measured it. forget.overlaps asks for it.")
    labels = {shared: f"{shared} shared" for shared in sorted({shared for row in shown for shared in measured[row]})}
    columns = 3 if len(shown) in (5, 6, 9) else 4

    def draw(canvas: "Canvas") -> None:
        for axes, row in zip(panels(canvas, len(shown), columns, sharey=True), shown, strict=True):
            plot_curves(axes, measured[row])
            axes.set(title=wrap(lineup.label(row), 28), xlabel="Steps of B")
        canvas.axes[0].set_ylabel("Accuracy of A (%)")
        add_legend(canvas, labels)

    caption = f"A's accuracy while B trains, by the number of operations that they share. {BANDS}"
    size = grid_size(len(shown), columns, 2.9, len(labels))
    return Figure("accuracy-by-overlap", caption + shown_note(len(shown), len(measured)), size, draw)


def room_to_learn(lineup: Lineup) -> Figure | Paragraph:
    def start_at_zero(axes: "Axes", _: str) -> None:
        # On a cropped axis, a small loss of rank would look like a collapse.
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or 1)

    caption = "The dimensions in which each projection still lets the weights move, as means over the layers."
    figure = curves_figure(
        "room-to-learn", caption, lineup, _PROJECTOR_TITLES, decorate=start_at_zero, source=_with_shares
    )
    return figure or left_out_figure("the room to learn", "no method here logs the dimensions of a projection.")


def _with_shares(run: Run) -> pd.DataFrame | None:
    """The run's curves and its free shares, by which vectors of different lengths can be compared."""
    if run.curves is None:
        return None
    logged = run.curves.groupby(["step", "metric"])["value"].mean().unstack()
    for name, (free, parts) in _SHARES.items():
        if {free, *parts} <= set(logged.columns):
            logged[name] = 100 * logged[free] / logged[parts].sum(axis="columns")
    return logged.melt(var_name="metric", ignore_index=False).reset_index()


def _overlap_curves(row: Row) -> dict[int, Curve]:
    points = [
        (overlap.shared, seed, step, accuracy)
        for seed, sequence in sequences(row)
        for overlap in sequence.overlap or ()
        for step, accuracy in zip(overlap.steps, overlap.accuracy, strict=True)
    ]
    table = pd.DataFrame(points, columns=["shared", "seed", "step", "value"])
    return {int(shared): mean_curve(each) for shared, each in table.groupby("shared")}
