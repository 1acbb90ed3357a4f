"""A score for every architecture, from those of its scored neighbours.

An inherited score holds luck: how well this seed's shared weights happen to suit one cell. Neighbours share most of
their merit but less of their luck, so a kernel regression over the space removes some of it.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import scipy

from bench.spaces.space import Architecture, Space

LIKENESS = 0.9
"""The kernel of two cells is this, to the power of the number of live edges in which they differ."""
PENALTY = 0.5


@cache
def _live_positions(space: Space) -> np.ndarray:
    return np.array([space.index(space.live(architecture)) for architecture in space.all or ()])


def _spread(space: Space, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of kernels, at every architecture. It is a product over edges, so no matrix is needed."""
    grid = np.bincount(positions, weights, space.count).reshape([count for count in space.choices if count > 1])
    for edge in range(grid.ndim):
        grid = (1 - LIKENESS) * grid + LIKENESS * grid.sum(edge, keepdims=True)
    return grid.ravel()


def smoothed(space: Space, architectures: Sequence[Architecture], *scores: np.ndarray) -> np.ndarray:
    """For each of `space.all`, the kernel ridge regression of the architectures' mean rank, which runs from 0 to 1."""
    count, positions = len(architectures), _live_positions(space)[[space.index(each) for each in architectures]]
    centred = (np.mean([scipy.stats.rankdata(each) for each in scores], 0) - 0.5) / count - 0.5
    kernel = scipy.sparse.linalg.LinearOperator(
        (count, count), lambda x: _spread(space, positions, x)[positions] + PENALTY * x, dtype=float
    )
    weights, _ = scipy.sparse.linalg.cg(kernel, centred, rtol=1e-12, maxiter=10_000)
    return 0.5 + _spread(space, positions, weights)[_live_positions(space)]
