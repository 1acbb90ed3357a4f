"""A score for every architecture, from those of its scored neighbours.

An inherited score holds luck: how well this seed's shared weights happen to suit one cell. Neighbours share most of
their merit but less of their luck, so a kernel regression over the space removes some of it.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.stats import rankdata

from bench.space.architecture import ALL, EDGES, OPERATIONS, Architecture, index, live

LIKENESS = 0.9
"""The kernel of two cells is this, to the power of the number of live edges in which they differ."""
PENALTY = 0.5


@cache
def _live_positions() -> np.ndarray:
    return np.array([index(live(architecture)) for architecture in ALL])


def _spread(positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of kernels, at every cell. It is a product over edges, so no matrix is needed."""
    grid = np.bincount(positions, weights, len(ALL)).reshape((len(OPERATIONS),) * len(EDGES))
    for edge in range(len(EDGES)):
        grid = (1 - LIKENESS) * grid + LIKENESS * grid.sum(edge, keepdims=True)
    return grid.ravel()


def smoothed(architectures: Sequence[Architecture], *scores: np.ndarray) -> np.ndarray:
    """For each of `ALL`, the kernel ridge regression of the architectures' mean rank, which runs from 0 to 1."""
    count, positions = len(architectures), _live_positions()[[index(each) for each in architectures]]
    centred = (np.mean([rankdata(each) for each in scores], 0) - 0.5) / count - 0.5
    kernel = LinearOperator((count, count), lambda x: _spread(positions, x)[positions] + PENALTY * x, dtype=float)
    weights, _ = cg(kernel, centred, rtol=1e-12, maxiter=10_000)
    return 0.5 + _spread(positions, weights)[_live_positions()]
