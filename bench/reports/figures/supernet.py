"""How a supernet's ranking and forgetting develop, what it predicts, and what it costs."""

import logging
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from bench.reports.caveats import is_uninformative
from bench.reports.document import Figure, Paragraph, left_out_figure
from bench.reports.figures.canvas import (
    DOTTED,
    GREY,
    MOST_PANELS,
    NARROW,
    add_key,
    grid_size,
    panels,
    plot_interval,
    series_style,
    shown_note,
    wrap,
)
from bench.reports.figures.curves import curves_figure, small_multiples
from bench.reports.figures.numbering import number_points
from bench.reports.lineup import Lineup
from bench.reports.metrics import PEAK_DROP, TAU, TRAIN_SECONDS, Metric, fall
from bench.reports.records import Run
from bench.reports.rows import Row
from bench.reports.truth import table_at_hand
from bench.reports.view import References
from bench.runs.folder import SCORES
from bench.spaces.table import Table
from methods.errors import UserError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

SMOOTHED_POINTS = 10
MOST_POINTS = 40
LOGARITHMIC_FROM = 5
"""The ratio of the highest cost to the lowest."""
UNMONITORED = "it needs the curves.csv of a run that trains a supernet with monitor.enabled."

log = logging.getLogger(__name__)


def tau_over_training(lineup: Lineup) -> Iterator[Figure | Paragraph | None]:
    titles = {"panel_tau": "Tau on the panel", "panel_accuracy": "Mean inherited accuracy of the panel (%)"}
    caption = "Tau over training, on a small fixed panel of architectures."
    yield curves_figure("tau-over-training", caption, lineup, titles) or left_out_figure(
        "tau over training", UNMONITORED
    )
    yield small_multiples("tau-by-row", lineup, "panel_tau", titles["panel_tau"])


def forgetting_over_training(lineup: Lineup, lags: Sequence[int]) -> Figure | Paragraph:
    titles = {fall(lag).key: f"Fall in accuracy at lag {lag} (points)" for lag in lags}
    titles[PEAK_DROP.key] = "Drop from the peak (points)"
    caption = "Forgetting over training, averaged in windows. Positive is forgetting."
    figure = curves_figure("forgetting-over-training", caption, lineup, titles, SMOOTHED_POINTS)
    return figure or left_out_figure("forgetting over training", UNMONITORED)


def predicted_against_true(lineup: Lineup) -> Figure | Paragraph:
    """Needs the runs' `scores.csv`, and their very table on this machine."""
    subject, unshipped = "predicted against true accuracy", " Published runs come without their scores."
    unshipped *= not all(row.has_own_runs for row in lineup.rows)
    scored = {row: run for row in lineup.rows if (run := _first_scored(row))}
    if not scored:
        return left_out_figure(subject, f"no finished run has its scores.csv.{unshipped}")
    try:
        table = table_at_hand(next(iter(scored.values())))
    except UserError as error:
        log.warning("Left out the figure of %s. %s", subject, error)
        return left_out_figure(subject, f"it needs the runs' ground truth. {error}")
    shown = lineup.few(MOST_PANELS, scored.__contains__)
    clouds = [(row, scored[row], cloud) for row in shown if (cloud := _cloud(scored[row], table))]
    if not clouds:
        return left_out_figure(subject, "no scores.csv can be read and matched with the table.")

    def draw(canvas: "Canvas") -> None:
        all_axes = panels(canvas, len(clouds), 4, sharex=True)
        for axes, (row, run, (accuracies, scores)) in zip(all_axes, clouds, strict=True):
            colour, size = series_style(row is lineup.baseline)["color"], 2 if len(scores) > 2000 else 7
            axes.scatter(accuracies, scores, size, colour, alpha=0.4, linewidths=0, rasterized=True)
            tau = "" if (value := run.metric(TAU.key)) is None else f", tau {value:.3f}"
            axes.set_title(f"{wrap(lineup.label(row), 28)}\nseed {run.seed}{tau}")
            axes.tick_params(labelbottom=True)
        known = np.concatenate([accuracies for _, _, (accuracies, _) in clouds])
        low, high = np.nanpercentile(known, [5, 100])
        if high > low:
            all_axes[0].set_xlim(low, high + 0.03 * (high - low))
        canvas.supxlabel("True test accuracy (%)", fontsize="medium")
        canvas.supylabel("Supernet score", fontsize="medium")

    caption = "Predicted against true accuracy, for each method's first seed. The truly worst 5% lie off the left edge."
    caption += shown_note(len(shown), len(scored)) + unshipped
    width, height = grid_size(len(clouds), 4, 3.0)
    return Figure("predicted-against-true", caption, (width if len(clouds) > 1 else NARROW, height), draw)


def quality_against_cost(lineup: Lineup, quality: Metric, references: References) -> Figure | Paragraph:
    """Points are numbered, since few colours can be told apart."""
    shown = lineup.few(MOST_POINTS, lambda row: bool(row.values(quality.key)))
    points = {row: (fmean(map(_seconds, row.finished)), found) for row in shown if (found := row.estimate(quality.key))}
    if not points:
        return left_out_figure("quality against cost", "no run has a result yet.")
    labels = [f"{number}  {wrap(lineup.label(row), 30)}" for number, row in enumerate(points, start=1)]

    def draw(canvas: "Canvas") -> None:
        axes = canvas.subplots()
        colours = [series_style(row is lineup.baseline)["color"] for row in points]
        for (cost, found), colour in zip(points.values(), colours, strict=True):
            uninformative, margin = is_uninformative(found, quality.key), np.nan_to_num(found.margin)
            plot_interval(axes, (cost, found.mean), uninformative, yerr=margin, color=colour, linewidth=0.6)
        _mark_references(axes, references, quality)
        costs = [cost for cost, _ in points.values()]
        if min(costs) > 0 and max(costs) > LOGARITHMIC_FROM * min(costs):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:,g}")
            axes.xaxis.set_minor_formatter(lambda x, _: f"{x:,g}" if f"{x:e}"[0] in "25" else "")
        else:
            axes.set_xlim(0, 1.05 * max(costs) or 1)
        axes.set(xlabel="Training and scoring (s)", ylabel=quality.title)
        add_key(canvas, labels)
        number_points(axes, [(cost, found.mean) for cost, found in points.values()], colours)

    caption = f"Quality against cost, with 95% intervals over seeds. {DOTTED}{shown_note(len(shown), len(lineup.rows))}"
    return Figure("quality-against-cost", caption, grid_size(1, 1, 4.2, len(labels)), draw)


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
