"""Means and differences as dots with intervals: a line for each row, and a panel for each metric."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bench.reports.caveats import NEAR_CHANCE, is_uninformative, marked, runs_near_chance
from bench.reports.comparison import Comparison
from bench.reports.document import Figure
from bench.reports.figures.canvas import DOTTED, GREY, WIDTH, mark_interval, panels, series_style, shown_note, wrap
from bench.reports.metrics import Metric
from bench.reports.rows import Row
from bench.reports.statistics import Estimate
from bench.reports.tables import References, measured

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

MOST_LINES = 60
COLOUR = series_style(0)["color"]


def means_figure(name: str, rows: Sequence[Row], metrics: Sequence[Metric], references: References) -> Figure | None:
    shown = rows[:MOST_LINES]
    metrics = measured(metrics, shown)
    references = {label: values for label, values in references.items() if any(m.key in values for m in metrics)}
    labels = [*map(_label, shown), *references]

    def draw(canvas: "Canvas") -> None:
        for axes, metric in zip(_lined_panels(canvas, labels, metrics), metrics, strict=True):
            seeds = [(value, line + 0.2) for line, row in enumerate(shown) for value in row.values(metric.key).values()]
            axes.plot(*zip(*seeds, strict=True), "|", color=GREY, alpha=0.7)
            for line, row in enumerate(shown):
                if found := row.estimate(metric.key):
                    _plot_estimate(axes, line, found, is_uninformative(found, metric.key))
            for line, values in enumerate(references.values(), start=len(shown)):
                if (value := values.get(metric.key)) is not None:
                    axes.plot(value, line, "D", color=GREY, markerfacecolor="white")
            if references:
                axes.axhline(len(shown) - 0.5, color=GREY, linewidth=0.6)

    caption = f"Means with 95% intervals, and a tick for each seed. {DOTTED}" + shown_note(len(shown), len(rows))
    return Figure(name, caption, _size(labels), draw) if metrics else None


def differences_figure(name: str, comparison: Comparison, partner: str) -> Figure | None:
    shown = list(comparison.against)[:MOST_LINES]
    metrics = [metric for metric, found in comparison.differences.items() if any(found[row] for row in shown)]
    labels = [_label(row, comparison.against[row]) for row in shown]

    def draw(canvas: "Canvas") -> None:
        for axes, metric in zip(_lined_panels(canvas, labels, metrics), metrics, strict=True):
            axes.axvline(0, color="black", linewidth=0.8)
            for line, row in enumerate(shown):
                if found := comparison.differences[metric][row]:
                    uninformative = is_uninformative(found, metric.key, is_difference=True)
                    marker = "D" if row in comparison.survivors[metric] else "o"
                    face = COLOUR if found.differs_from_zero else "white"
                    _plot_estimate(axes, line, found, uninformative, marker=marker, markerfacecolor=face)
        canvas.supxlabel(f"Difference from the {partner}", fontsize="medium")

    caption = (
        f"Differences from the {partner}, each with its own 95% interval. Filled dots exclude zero, and diamonds also "
        f"survive Holm's correction. {DOTTED}"
    )
    return (
        Figure(name, caption + shown_note(len(shown), len(comparison.against)), _size(labels), draw)
        if metrics
        else None
    )


def _label(row: Row, *partners: Row) -> str:
    return marked(row.label, [NEAR_CHANCE] * any(map(runs_near_chance, (row, *partners))))


def _size(labels: Sequence[str]) -> tuple[float, float]:
    tallest = max((wrap(label).count("\n") + 1 for label in labels), default=1)
    return WIDTH, 0.9 + (0.14 + 0.15 * tallest) * len(labels)


def _lined_panels(canvas: "Canvas", labels: Sequence[str], metrics: Sequence[Metric]) -> list["Axes"]:
    all_axes = panels(canvas, len(metrics), len(metrics))
    for axes, metric in zip(all_axes, metrics, strict=True):
        # Ticks are what takes time to draw, so only the first panel has them.
        axes.set(title=metric.title, ylim=(len(labels) - 0.5, -0.5), yticks=[])
        axes.hlines(range(len(labels)), 0, 1, "#e8e8e8", linewidth=0.8, transform=axes.get_yaxis_transform(), zorder=0)
        axes.locator_params("x", nbins=4)
        axes.spines["left"].set_visible(False)
    all_axes[0].set_yticks(range(len(labels)), [wrap(label) for label in labels])
    all_axes[0].tick_params("y", length=0)
    canvas.set_layout_engine("constrained", wspace=0.07)
    return all_axes


def _plot_estimate(axes: "Axes", line: int, found: Estimate, uninformative: bool, **style: Any) -> None:
    margin = 0 if math.isnan(found.margin) else found.margin
    style.setdefault("marker", "o")
    bars = axes.errorbar(found.mean, line, xerr=margin, color=COLOUR, **style)
    mark_interval(bars, uninformative)
