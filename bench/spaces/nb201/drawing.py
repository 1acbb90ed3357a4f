"""A cell drawn as a graph."""

from typing import TYPE_CHECKING, Any

from bench.spaces.nb201.architecture import CONV1, CONV3, EDGES, NONE, OPERATIONS, POOL, SKIP, live
from bench.spaces.space import Architecture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NODES = {"in": (0.0, 0.0), "1": (1.0, 0.62), "2": (2.0, 0.62), "out": (3.0, 0.0)}
_LINES: dict[int, dict[str, Any]] = {
    CONV3: {"color": "#0072b2", "linestyle": "-", "linewidth": 3.2},
    CONV1: {"color": "#009e73", "linestyle": "-", "linewidth": 1.4},
    POOL: {"color": "#d55e00", "linestyle": "--", "linewidth": 1.8},
    SKIP: {"color": "#000000", "linestyle": ":", "linewidth": 1.6},
}


class CellDrawing:
    caption = "Data flows from left to right, and dead edges are faint."
    width = 3.0

    def draw(self, axes: "Axes", architecture: Architecture, left: float, top: float) -> None:
        places = [(left + x, top + y) for x, y in _NODES.values()]
        for (source, target), operation, running in zip(EDGES, architecture, live(architecture), strict=True):
            if operation != NONE:
                ends = zip(places[source], places[target], strict=True)
                axes.plot(*ends, alpha=0.25 if running == NONE else 1, **_LINES[operation])
        axes.plot(*zip(*places, strict=True), "o", markersize=15, color="black", markerfacecolor="white")
        for name, (x, y) in zip(_NODES, places, strict=True):
            axes.text(x, y, name, ha="center", va="center", size=6.5)

    def legend(self, axes: "Axes") -> dict[str, Any]:
        return {OPERATIONS[operation]: axes.plot([], [], **style)[0] for operation, style in _LINES.items()}
