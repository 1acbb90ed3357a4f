"""Mean curves over seeds, with their 95% bands."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bench.reports.document import Figure
from bench.reports.figures.canvas import (
    GREY,
    MOST_SERIES,
    add_legend,
    grid_size,
    panels,
    series_style,
    shown_note,
    wrap,
)
from bench.reports.lineup import Lineup
from bench.reports.records import Run
from bench.reports.rows import Row
from bench.reports.statistics import estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

BANDS = "Lines are means over seeds, and bands their 95% intervals (from three seeds on)."
MARKERS_ON_A_LINE = 7
MOST_MULTIPLES, MULTIPLES_ACROSS = 40, 5

Source = Callable[[Run], pd.DataFrame | None]
"""Gives a run's curves, with the columns step, metric and value."""


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    means: np.ndarray
    margins: np.ndarray


def _logged(run: Run) -> pd.DataFrame | None:
    return run.curves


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
    lineup: Lineup,
    titles: Mapping[str, str],
    most_points: int = 200,
    decorate: Callable[["Axes", str], None] | None = None,
    source: Source = _logged,
) -> Figure | None:
    """A panel for each curve in `titles` that was logged, with a line for each of a few rows. None if there is none."""
    # Where all rows fit, each keeps its style from figure to figure.
    is_crowded = len(lineup.rows) > MOST_SERIES
    shown = lineup.few(MOST_SERIES, partial(_has_logged, titles, source)) if is_crowded else lineup.rows
    curves = read_curves(shown, titles, most_points, source)
    positions = sorted({position for found in curves.values() for position in found})
    labels = {position: lineup.label(shown[position]) for position in positions}
    columns = 3 if len(curves) % 3 == 0 else 2

    def draw(canvas: "Canvas") -> None:
        for axes, (key, found) in zip(panels(canvas, len(curves), columns), curves.items(), strict=True):
            plot_curves(axes, found)
            axes.set_title(titles[key])
            if decorate:
                decorate(axes, key)
        add_legend(canvas, labels)

    caption = f"{caption} {BANDS}"
    if len(shown) == MOST_SERIES:
        caption += shown_note(len(shown), len(lineup.rows))
    elif len(labels) < len(lineup.rows):
        caption += " Rows that logged no such curve are left out."
    return Figure(name, caption, grid_size(len(curves), columns, 3.0, len(labels)), draw) if curves else None


def small_multiples(name: str, lineup: Lineup, key: str, title: str) -> Figure | None:
    """One curve, with a panel for each row and its baseline in each. None where one panel has room for all rows."""
    shown = lineup.few(MOST_MULTIPLES, partial(_has_logged, [key], _logged))
    if len(shown) <= MOST_SERIES:
        return None
    curves = {shown[position]: curve for position, curve in read_curves(shown, [key], 200, _logged)[key].items()}

    def draw(canvas: "Canvas") -> None:
        all_axes = panels(canvas, len(curves), MULTIPLES_ACROSS, sharey=True)
        for axes, (row, curve) in zip(all_axes, curves.items(), strict=True):
            if (baseline := curves.get(lineup.against.get(row, row), curve)) is not curve:
                axes.plot(baseline.steps, baseline.means, color=GREY, linestyle="--", linewidth=1)
            plot_curves(axes, {0: curve})
            axes.set_xlabel("")
            axes.set_title(wrap(lineup.label(row), 26, lines=3), size=8.5)
            axes.locator_params(nbins=3)
        canvas.supxlabel("Step", fontsize="medium")
        canvas.supylabel(title, fontsize="medium")

    caption = f"{title}, for each row that logged it. The grey dashed line is the row's baseline. {BANDS}"
    caption += shown_note(len(shown), len(lineup.rows)) if len(shown) == MOST_MULTIPLES else ""
    return Figure(name, caption, grid_size(len(curves), MULTIPLES_ACROSS, 1.6), draw)


def _has_logged(names: Collection[str], source: Source, row: Row) -> bool:
    return any(
        (table := source(run)) is not None and table.loc[table["metric"].isin(names), "value"].notna().any()
        for run in row.finished
    )
