"""Both cells of a genotype, as arcs between their states."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bench.spaces.darts import genotype
from bench.spaces.darts.genotype import AVG_POOL, DIL3, DIL5, INPUTS, MAX_POOL, SEP3, SEP5, SKIP, TARGETS
from bench.spaces.space import Architecture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES: dict[int, dict[str, Any]] = {
    SEP3: {"color": "#0072b2", "linestyle": "-", "linewidth": 1.4},
    SEP5: {"color": "#0072b2", "linestyle": "-", "linewidth": 3.0},
    DIL3: {"color": "#009e73", "linestyle": "-.", "linewidth": 1.4},
    DIL5: {"color": "#009e73", "linestyle": "-.", "linewidth": 3.0},
    MAX_POOL: {"color": "#d55e00", "linestyle": "--", "linewidth": 3.0},
    AVG_POOL: {"color": "#d55e00", "linestyle": "--", "linewidth": 1.4},
    SKIP: {"color": "#000000", "linestyle": ":", "linewidth": 1.6},
}
_GAP = 0.8
_TURN = np.linspace(0, np.pi, 24)


class GenotypeDrawing:
    caption = (
        "The normal cell is on the left and the reduction cell on the right. "
        "States 0 and 1 are a cell's inputs, and its output joins states 2 to 5."
    )
    width = 11 * _GAP

    def draw(self, axes: "Axes", architecture: Architecture, left: float, top: float) -> None:
        middle = top + 0.38
        for cell in range(len(genotype.CELLS)):
            places = left + _GAP * (np.arange(TARGETS.stop) + cell * TARGETS.stop)
            for place, (operation, source) in enumerate(genotype.pairs(architecture, genotype.states_of(cell))):
                target = TARGETS[place // INPUTS]
                # A state's first edge passes above and its second below, so that few arcs cross.
                height = (0.1 + 0.085 * (target - source)) * (-1) ** place
                across = places[source] + (places[target] - places[source]) * (1 - np.cos(_TURN)) / 2
                axes.plot(across, middle + height * np.sin(_TURN), **_LINES[operation])
            axes.plot(places, [middle] * len(places), "o", markersize=11, color="black", markerfacecolor="white")
            for state, x in enumerate(places):
                axes.text(x, middle, str(state), ha="center", va="center", size=6.5)

    def legend(self, axes: "Axes") -> dict[str, Any]:
        return {genotype.OPERATIONS[operation]: axes.plot([], [], **style)[0] for operation, style in _LINES.items()}
