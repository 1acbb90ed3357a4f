"""The cells of a DARTS network, and what each choice costs."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from bench.spaces.darts.genotype import DIL3, DIL5, EDGES, INPUTS, OPERATIONS, SEP3, SEP5, SKIP, TARGETS, states_of
from bench.spaces.space import Shape
from methods.errors import UserError

STEM_WIDTH = 3
"""In multiples of the first cell's."""


class Separable(NamedTuple):
    size: int
    dilation: int
    repeats: int


SEPARABLE = {SEP3: Separable(3, 1, 2), SEP5: Separable(5, 1, 2), DIL3: Separable(3, 2, 1), DIL5: Separable(5, 2, 1)}


class CellPlan(NamedTuple):
    older: int
    newer: int
    """The channels of its two inputs."""
    width: int
    reduces: bool
    follows_reduction: bool

    @property
    def outputs(self) -> int:
        return len(TARGETS) * self.width

    def stride(self, source: int) -> int:
        return 2 if self.reduces and source < INPUTS else 1


def cells(shape: Shape) -> Iterator[CellPlan]:
    """Three stages of `shape.cells` normal cells, with a reduction cell between them."""
    if shape.height % 4 or shape.width % 4:
        raise UserError(f"The DARTS space halves its images twice, which {shape.height} x {shape.width} cannot be.")
    older = newer = STEM_WIDTH * shape.channels
    width, reduced = shape.channels, False
    for place in range(3 * shape.cells + 2):
        reduces = place % (shape.cells + 1) == shape.cells
        width *= 1 + reduces
        yield (plan := CellPlan(older, newer, width, reduces, reduced))
        older, newer, reduced = newer, plan.outputs, reduces


@cache
def costs(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Parameters and multiply-adds of the retraining network: of its fixed layers, and by edge and operation."""
    pixels = shape.height * shape.width
    fixed = _cost(9 * shape.image_channels, STEM_WIDTH * shape.channels, pixels)
    by_choice = np.zeros((EDGES, len(OPERATIONS), 2), np.int64)
    for plan in cells(shape):
        fixed += _cost(plan.older, plan.width, pixels) + _cost(plan.newer, plan.width, pixels)
        pixels //= 4 if plan.reduces else 1
        for state in states_of(plan.reduces):
            for source, edge in enumerate(state):
                by_choice[edge, SKIP] += (plan.stride(source) == 2) * _cost(plan.width, plan.width, pixels)
                for operation, (size, _, repeats) in SEPARABLE.items():
                    by_choice[edge, operation] += repeats * _cost(size**2 + plan.width, plan.width, pixels)
    classifier = plan.outputs * shape.classes
    return fixed + np.array([classifier + shape.classes, classifier]), by_choice


def _cost(weights_for_each: int, outputs: int, pixels: int) -> np.ndarray:
    """Of convolutions that end in an affine BN."""
    return np.array([(weights_for_each + 2) * outputs, weights_for_each * outputs * pixels], np.int64)
