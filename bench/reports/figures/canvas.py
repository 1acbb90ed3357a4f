"""The look that all figures share, and their conversion to image files."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bench.reports.document import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

WIDTH = 10.0
NARROW = 5.0
"""Readable on a phone, and in one column of a paper."""
MOST_SERIES = 7
MOST_PANELS = 12
GREY = "#555555"
DOTTED = "A dotted interval is uninformative."

# Okabe and Ito's colours, which stay apart for colour-blind readers. The three cycles differ in length on purpose.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
_MARKERS = "os^Dv*PXph<>"
_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.handlelength": 4,
    "pdf.fonttype": 42,
    "svg.hashsalt": "ogl-bench",
}
_NO_DATES: dict[str, dict[str, Any]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def image(figure: Figure, suffix: str) -> bytes:
    """The figure as PNG, PDF or SVG. The same figure gives the same bytes, whatever the user's matplotlibrc."""
    # Imported here, so that a report without figures does not wait for it.
    import matplotlib.figure
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        canvas = matplotlib.figure.Figure(figure.size, layout="constrained")
        figure.draw(canvas)
        file = io.BytesIO()
        canvas.savefig(file, format=suffix, dpi=130, metadata=_NO_DATES[suffix])
    return file.getvalue()


def series_style(position: int) -> dict[str, Any]:
    """A colour, a dash and a marker, so that series can be told apart in print too."""
    return {
        "color": _COLOURS[position % len(_COLOURS)],
        "linestyle": _DASHES[position % len(_DASHES)],
        "marker": _MARKERS[position % len(_MARKERS)],
    }


def plot_interval(axes: "Axes", point: tuple[float, float], uninformative: bool, **style: Any) -> None:
    """An uninformative interval is dotted and may run off the axes, which it would stretch beyond reading."""
    limits = axes.dataLim.frozen()
    bars = axes.errorbar(*point, **style)
    if uninformative:
        bars.lines[2][0].set_linestyle(":")
        axes.dataLim.set(limits)
        axes.update_datalim([point])


def wrap(label: str, width: int, lines: int | None = None) -> str:
    # A setting that is a little too long reads better in one piece, and a method is best broken between its parts.
    longest = 1.5 * width
    spaced = " ".join(word.replace("+", " +") if len(word) > longest else word for word in label.split())
    has_long_word = any(len(word) > longest for word in spaced.split())
    return textwrap.fill(spaced, width, break_on_hyphens=False, break_long_words=has_long_word, max_lines=lines)


def grid_size(count: int, columns: int, height: float, legend_entries: int = 0) -> tuple[float, float]:
    return WIDTH, height * math.ceil(count / columns) + 0.25 * math.ceil(legend_entries / 3)


def panels(canvas: "Canvas", count: int, columns: int, **shared: Any) -> list["Axes"]:
    axes = list(canvas.subplots(math.ceil(count / columns), min(count, columns), squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    return axes[:count]


def add_legend(canvas: "Canvas", labels: Mapping[int, str]) -> None:
    """A legend below the panels, from the position and the label of each series."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **series_style(position)) for position in labels]
    # Matplotlib hides a label that starts with an underscore.
    canvas.legend(handles, [" " + wrap(label, 36) for label in labels.values()], loc="outside lower center", ncols=3)


def add_key(canvas: "Canvas", labels: Sequence[str]) -> None:
    """A legend of text alone."""
    from matplotlib.lines import Line2D

    blank = [Line2D([], [], linestyle="")] * len(labels)
    canvas.legend(blank, labels, loc="outside lower center", ncols=4, handlelength=0)


def shown_note(shown: int, total: int) -> str:
    """The end of a caption, where a figure has room for only some of the rows."""
    return f" It shows {shown} of the {total} rows; --rows chooses others." if shown < total else ""
