"""Mean curves over seeds, with their 95% bands."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bench.reports.document import Figure
from bench.reports.figures.canvas import MOST_SERIES, add_legend, grid_size, panels, series_style, shown_note
from bench.reports.records import Run
from bench.reports.rows import Row
from bench.reports.statistics import estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

BANDS = "Lines are means over seeds, and bands their 95% intervals (from three seeds on)."
MARKERS_ON_A_LINE = 7

Source = Callable[[Run], pd.DataFrame | None]
"""Gives a run's curves, with the columns step, metric and value."""


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    means: np.ndarray
    margins: np.ndarray


def mean_curve(points: pd.DataFrame, most_points: int = 200) -> Curve:
    """`points` has a seed, a step and a value. Beyond `most_points` steps, each seed is averaged in equal windows."""
    steps, position = np.unique(points["step"], return_inverse=True)
    points = points.assign(window=position * min(most_points, len(steps)) // len(steps))
    per_seed = points.groupby(["window", "seed"])["value"].mean().unstack().to_numpy()
    found = [each for values in per_seed if (each := estimate(values[~np.isnan(values)].tolist()))]
    centres = points.groupby("window")["step"].mean().to_numpy()
    # The band of two seeds reaches thirteen standard errors to each side, and would flood the panel.
    margins = [each.margin if each.count > 2 else np.nan for each in found]
    return Curve(centres, np.array([each.mean for each in found]), np.array(margins))


def read_curves(
    rows: Sequence[Row], names: Collection[str], most_points: int, source: Source
) -> dict[str, dict[int, Curve]]:
    """For each of `names` that was logged, the mean curve of each row that logged it, by the row's position."""
    curves: dict[str, dict[int, Curve]] = {name: {} for name in names}
    for position, row in enumerate(rows):
        tables = [(run.seed, table) for run in row.finished if (table := source(run)) is not None]
        if tables:
            points = pd.concat([table for _, table in tables], keys=[seed for seed, _ in tables], names=["seed", None])
            points = points[points["metric"].isin(names) & np.isfinite(points["value"] + points["step"])]
            for name, logged in points.reset_index("seed").groupby("metric"):
                curves[name][position] = mean_curve(logged, most_points)
    return {name: found for name, found in curves.items() if found}


def plot_curves(axes: "Axes", curves: Mapping[int, Curve]) -> None:
    """Each curve in the style of its position."""
    for position, curve in curves.items():
        # Staggered, so that the markers of curves that coincide all stay visible.
        spacing = max(1, len(curve.steps) // MARKERS_ON_A_LINE)
        first = spacing * position // (max(curves) + 1)
        axes.plot(curve.steps, curve.means, markevery=(first, spacing), **series_style(position))
    for position, curve in curves.items():
        colour = series_style(position)["color"]
        lower, upper = curve.means - curve.margins, curve.means + curve.margins
        # The means alone set the scale, or one wide band would flatten every curve.
        limits = axes.dataLim.frozen()
        axes.fill_between(curve.steps, lower, upper, color=colour, alpha=min(0.14, 0.3 / len(curves)), linewidth=0)
        axes.dataLim.set(limits)
    axes.margins(x=0.02, y=0.12)
    axes.set_xlabel("Step")


def curves_figure(
    name: str,
    caption: str,
    rows: Sequence[Row],
    titles: Mapping[str, str],
    most_points: int = 200,
    decorate: Callable[["Axes", str], None] | None = None,
    source: Source = lambda run: run.curves,
) -> Figure | None:
    """A panel for each curve in `titles` that was logged, with a line for each row. None if there is none."""
    shown = rows[:MOST_SERIES]
    curves = read_curves(shown, titles, most_points, source)
    labels = {
        position: row.label for position, row in enumerate(shown) if any(position in each for each in curves.values())
    }

    columns = 3 if len(curves) % 3 == 0 else 2

    def draw(canvas: "Canvas") -> None:
        for axes, (key, found) in zip(panels(canvas, len(curves), columns), curves.items(), strict=True):
            plot_curves(axes, found)
            axes.set_title(titles[key])
            if decorate:
                decorate(axes, key)
        add_legend(canvas, labels)

    caption = f"{caption} {BANDS}{shown_note(len(shown), len(rows))}"
    return Figure(name, caption, grid_size(len(curves), columns, 3.0, len(labels)), draw) if curves else None
