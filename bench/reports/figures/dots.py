"""Means and differences as dots with intervals: a line for each row, and a panel for each metric."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.reports.caveats import NEAR_CHANCE, is_uninformative, marked, runs_near_chance
from bench.reports.document import Figure
from bench.reports.figures.canvas import (
    DOTTED,
    GREY,
    NARROW,
    WIDTH,
    panels,
    plot_interval,
    series_style,
    shown_note,
    wrap,
)
from bench.reports.lineup import Lineup
from bench.reports.metrics import Metric
from bench.reports.rows import Row
from bench.reports.statistics import Estimate
from bench.reports.tables import marks_explained, measured
from bench.reports.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

MOST_LINES = 60
LINE_INCHES, LABEL_WIDTH = 0.23, 34
COLOUR, BASELINE_COLOUR = (series_style(position)["color"] for position in (0, 1))


def means_figure(name: str, view: View, metrics: Sequence[Metric]) -> Figure | None:
    lineup = Lineup.of(view)
    shown, baseline = lineup.few(MOST_LINES), lineup.baseline
    metrics = measured(metrics, shown)
    references = {
        label: values for label, values in view.shown_references.items() if any(m.key in values for m in metrics)
    }
    labels = [*(_label(lineup.label(row), row) for row in shown), *references]
    lines = dict(zip([*shown, *references], _heights(labels), strict=True))

    def draw(canvas: "Canvas") -> None:
        for axes, metric in zip(_lined_panels(canvas, labels, metrics), metrics, strict=True):
            seeds = [(value, lines[row] + 0.25) for row in shown for value in row.values(metric.key).values()]
            axes.plot(*zip(*seeds, strict=True), "|", color=GREY, alpha=0.7)
            for row in shown:
                if found := row.estimate(metric.key):
                    colour = BASELINE_COLOUR if row is baseline else COLOUR
                    _plot_estimate(axes, lines[row], found, is_uninformative(found, metric.key), color=colour)
                    if row is baseline:
                        axes.axvline(found.mean, color=colour, linewidth=0.7, zorder=1)
            for label, values in references.items():
                if (value := values.get(metric.key)) is not None:
                    axes.plot(value, lines[label], "D", color=GREY, markerfacecolor="white")
            if references:
                axes.axhline(_edges(labels)[len(shown)], color=GREY, linewidth=0.6)

    caption = f"Means with 95% intervals, and a tick for each seed. {DOTTED}"
    caption += " The vertical line is the baseline's mean." * (baseline is not None)
    caption = " ".join([caption, *marks_explained(view, shown)]) + shown_note(len(shown), len(lineup.rows))
    return Figure(name, caption, _size(labels, metrics), draw) if metrics else None


def differences_figure(name: str, view: View, partner: str) -> Figure | None:
    comparison = view.comparisons[partner]
    compared = [row for row in view.rows if row in comparison.against]
    shown = compared[:MOST_LINES]
    metrics = [metric for metric, found in comparison.differences.items() if any(found[row] for row in shown)]
    labels = [_label(row.title, row, comparison.against[row]) for row in shown]

    def draw(canvas: "Canvas") -> None:
        for axes, metric in zip(_lined_panels(canvas, labels, metrics), metrics, strict=True):
            axes.axvline(0, color="black", linewidth=0.8)
            for line, row in zip(_heights(labels), shown, strict=True):
                if found := comparison.differences[metric][row]:
                    uninformative = is_uninformative(found, metric.key, is_difference=True)
                    marker = "D" if row in comparison.survivors[metric] else "o"
                    face = COLOUR if found.differs_from_zero else "white"
                    _plot_estimate(axes, line, found, uninformative, marker=marker, markerfacecolor=face)
        canvas.supxlabel(f"Difference from the {partner}", fontsize="medium")

    caption = (
        f"Differences from the {partner}, each with its own 95% interval. Filled dots exclude zero, and diamonds also "
        f"survive Holm's correction. {DOTTED}{shown_note(len(shown), len(compared))}"
    )
    return Figure(name, caption, _size(labels, metrics), draw) if metrics else None


def _label(text: str, *rows: Row) -> str:
    return marked(text, [NEAR_CHANCE] * any(map(runs_near_chance, rows)))


def _size(labels: Sequence[str], metrics: Sequence[Metric]) -> tuple[float, float]:
    return NARROW if len(metrics) == 1 else WIDTH, 0.7 + LINE_INCHES * _edges(labels)[-1]


def _edges(labels: Sequence[str]) -> np.ndarray:
    """Where each label's band begins, and the last one ends. Only a label that wraps gets more room."""
    return np.cumsum([0, *(1 + 0.6 * wrap(label, LABEL_WIDTH).count("\n") for label in labels)])


def _heights(labels: Sequence[str]) -> np.ndarray:
    edges = _edges(labels)
    return (edges[:-1] + edges[1:]) / 2


def _lined_panels(canvas: "Canvas", labels: Sequence[str], metrics: Sequence[Metric]) -> list["Axes"]:
    all_axes, heights = panels(canvas, len(metrics), len(metrics)), _heights(labels)
    for axes, metric in zip(all_axes, metrics, strict=True):
        # Ticks are what takes time to draw, so only the first panel has them.
        axes.set(title=metric.title, ylim=(_edges(labels)[-1], 0), yticks=[])
        axes.hlines(heights, 0, 1, "#e8e8e8", linewidth=0.8, transform=axes.get_yaxis_transform(), zorder=0)
        axes.locator_params("x", nbins=5)
        axes.spines["left"].set_visible(False)
    all_axes[0].set_yticks(heights, [wrap(label, LABEL_WIDTH) for label in labels])
    all_axes[0].tick_params("y", length=0)
    canvas.set_layout_engine("constrained", wspace=0.07)
    return all_axes


def _plot_estimate(axes: "Axes", line: float, found: Estimate, uninformative: bool, **style: Any) -> None:
    margin = 0 if math.isnan(found.margin) else found.margin
    plot_interval(axes, (found.mean, line), uninformative, xerr=margin, **{"marker": "o", "color": COLOUR} | style)
