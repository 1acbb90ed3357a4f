"""Numbers for the points of a scatter plot, none of which hides another."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from bench.reports.figures.canvas import GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

DISC = 13.0
"""The diameter of a number's disc with a little air, in typographic points."""
REACH = 6
"""How many discs away a number may go."""


def number_points(axes: "Axes", points: Sequence[tuple[float, float]], colours: Sequence[str]) -> None:
    """A disc covers its point if there is room. Otherwise it stands nearby, with a line to a dot on the point.

    Call it last, since room depends on the scales and on the layout.
    """
    canvas = cast("Canvas", axes.figure)
    canvas.draw_without_rendering()
    scale = 72 / canvas.dpi
    centres = axes.transData.transform(points) * scale
    offsets = _offsets(centres, axes.bbox.get_points() * scale)
    xs, ys = zip(*points, strict=True)
    axes.scatter(xs, ys, s=6, c=colours, zorder=2)
    line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 0}
    for number, (point, offset, colour) in enumerate(zip(points, offsets, colours, strict=True), start=1):
        axes.annotate(
            str(number),
            point,
            tuple(offset),
            textcoords="offset points",
            arrowprops=line if offset.any() else None,
            ha="center",
            va="center",
            size=7,
            bbox={"boxstyle": f"circle,pad={0.3 if number < 10 else 0.12}", "facecolor": "white", "edgecolor": colour},
            in_layout=False,
        )


def _offsets(centres: np.ndarray, corners: np.ndarray) -> list[np.ndarray]:
    """For each point in turn, the shortest move that keeps its disc off the other points and the earlier discs."""
    steps = np.arange(-2 * REACH, 2 * REACH + 1) * DISC / 2
    moves = np.array(sorted(((x, y) for x in steps for y in steps), key=lambda move: np.hypot(*move)))
    discs = np.empty((0, 2))
    for position, centre in enumerate(centres):
        places, length = centre + moves, np.hypot(*moves.T)
        inside = ((places > corners[0] + DISC / 2) & (places < corners[1] - DISC / 2)).all(1)
        off_points = _distance(places, np.delete(centres, position, 0)) >= 0.7 * DISC
        shows_its_dot = inside & (length >= DISC)
        free = off_points & (_distance(places, discs) >= DISC) & ((length == 0) | shows_its_dot)
        discs = np.vstack([discs, places[free.argmax()]])
    return list(discs - centres)


def _distance(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each place to the nearest of the others."""
    return np.linalg.norm(places[:, None] - others, axis=2).min(1, initial=np.inf)
