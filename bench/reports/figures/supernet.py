"""How a supernet's ranking and forgetting develop, what it predicts, and what it costs."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.reports.caveats import is_uninformative
from bench.reports.document import Figure
from bench.reports.figures.canvas import (
    DOTTED,
    GREY,
    MOST_SERIES,
    add_legend,
    grid_size,
    mark_interval,
    panels,
    series_style,
    shown_note,
    wrap,
)
from bench.reports.figures.curves import curves_figure
from bench.reports.metrics import PEAK_DROP, TAU, TRAIN_SECONDS, Metric, fall
from bench.reports.records import Run
from bench.reports.rows import Row
from bench.reports.statistics import estimate
from bench.reports.tables import References
from bench.reports.truth import table_at_hand
from bench.runs.folder import SCORES
from bench.spaces.table import Table
from methods.errors import UserError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

SMOOTHED_POINTS = 10

log = logging.getLogger(__name__)


def tau_over_training(rows: Sequence[Row]) -> Figure | None:
    titles = {"panel_tau": "Tau on the panel", "panel_accuracy": "Mean inherited accuracy of the panel (%)"}
    return curves_figure(
        "tau-over-training", "Tau over training, on a small fixed panel of architectures.", rows, titles
    )


def forgetting_over_training(rows: Sequence[Row], lags: Sequence[int]) -> Figure | None:
    titles = {fall(lag).key: f"Fall in accuracy at lag {lag} (points)" for lag in lags}
    titles[PEAK_DROP.key] = "Drop from the peak (points)"
    caption = "Forgetting over training, averaged in windows. Positive is forgetting."
    return curves_figure("forgetting-over-training", caption, rows, titles, SMOOTHED_POINTS)


def predicted_against_true(rows: Sequence[Row]) -> Figure | None:
    """Needs the runs' `scores.csv`, and their very table on this machine."""
    scored = [(row, run) for row in rows if (run := _first_scored(row))]
    table = table_at_hand(scored[0][1]) if scored else None
    if table is None:
        return None
    clouds = [(row, run, cloud) for row, run in scored[:MOST_SERIES] if (cloud := _cloud(run, table))]

    def draw(canvas: "Canvas") -> None:
        all_axes = panels(canvas, len(clouds), 4, sharex=True)
        for axes, (row, run, (accuracies, scores)) in zip(all_axes, clouds, strict=True):
            colour, size = series_style(rows.index(row))["color"], 2 if len(scores) > 2000 else 7
            axes.scatter(accuracies, scores, size, colour, alpha=0.4, linewidths=0, rasterized=True)
            tau = "" if (value := run.metric(TAU.key)) is None else f", tau {value:.3f}"
            axes.set_title(f"{wrap(row.label, 28)}\nseed {run.seed}{tau}")
            axes.tick_params(labelbottom=True)
        known = np.concatenate([accuracies for _, _, (accuracies, _) in clouds])
        low, high = np.nanpercentile(known, [5, 100])
        if high > low:
            all_axes[0].set_xlim(low, high + 0.03 * (high - low))
        canvas.supxlabel("True test accuracy (%)", fontsize="medium")
        canvas.supylabel("Supernet score", fontsize="medium")

    caption = "Predicted against true accuracy, for each method's first seed. The truly worst 5% lie off the left edge."
    caption += shown_note(MOST_SERIES, len(scored))
    return Figure("predicted-against-true", caption, grid_size(len(clouds), 4, 3.0), draw) if clouds else None


def quality_against_cost(rows: Sequence[Row], quality: Metric, references: References) -> Figure | None:
    shown = rows[:MOST_SERIES]
    points = {
        position: (cost, found)
        for position, row in enumerate(shown)
        if (cost := estimate(list(map(_seconds, row.finished)))) and (found := row.estimate(quality.key))
    }

    def draw(canvas: "Canvas") -> None:
        axes = canvas.subplots()
        for position, (cost, found) in points.items():
            style: dict[str, Any] = series_style(position) | {"linestyle": "", "markersize": 7}
            bars = axes.errorbar(cost.mean, found.mean, np.nan_to_num(found.margin), **style)
            mark_interval(bars, is_uninformative(found, quality.key))
        _mark_references(axes, references, quality)
        axes.update_datalim([(0, 0)], updatey=False)
        axes.autoscale_view()
        axes.set(xlabel="Training and scoring (s)", ylabel=quality.title, xlim=(0, None))
        add_legend(canvas, {position: shown[position].label for position in points}, linestyle="")

    caption = f"Quality against cost, with 95% intervals over seeds. {DOTTED}" + shown_note(len(shown), len(rows))
    return Figure("quality-against-cost", caption, grid_size(1, 1, 3.6, len(shown)), draw) if points else None


def _mark_references(axes: "Axes", references: References, metric: Metric) -> None:
    levels = sorted((value, name) for name in references if (value := references[name].get(metric.key)) is not None)
    for value, _ in levels:
        axes.axhline(value, color=GREY, linewidth=0.7, linestyle=":")
    bottom, top = axes.get_ylim()
    height = -np.inf
    for value, name in levels:
        # Close lines push their names apart.
        height = max(value, height + 0.05 * (top - bottom))
        axes.text(1.005, height, name, color=GREY, size=8, va="center", transform=axes.get_yaxis_transform())


def _seconds(run: Run) -> float:
    return (run.metric(TRAIN_SECONDS.key) or 0) + (run.metric("scoring_seconds") or 0)


def _first_scored(row: Row) -> Run | None:
    return next((run for run in row.finished if run.has_scores), None)


def _cloud(run: Run, table: Table) -> tuple[np.ndarray, np.ndarray] | None:
    """The true accuracies and the scores of the architectures that have both."""
    scores = run.read_table(SCORES)
    if scores is None:
        return None
    try:
        accuracies = table.at(table.test[run.data.name], [table.space.parse(str(text)) for text in scores["arch"]])
    except UserError as error:
        log.warning("Left %s out of the figures: %s", run.folder / SCORES, error)
        return None
    known = ~np.isnan(accuracies) & np.isfinite(scores["score"].to_numpy())
    return (accuracies[known], scores["score"].to_numpy()[known]) if known.any() else None
