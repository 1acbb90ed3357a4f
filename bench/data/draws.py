"""Random choices that are part of a data set's identity, and so must not depend on the NumPy version."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np


def draw(purpose: str, shape: tuple[int, ...], below: int = 2**32) -> np.ndarray:
    """Integers in `range(below)` from the SHAKE-128 stream of `purpose`."""
    stream = hashlib.shake_128(purpose.encode()).digest(4 * math.prod(shape))
    return np.frombuffer(stream, "<u4").astype(np.int64).reshape(shape) % below


def stratified_split(labels: np.ndarray, shares: Sequence[int]) -> list[np.ndarray]:
    """Disjoint, shuffled positions that divide every class by `shares`.

    Each part gets at least one image of a class that has as many images as there are parts; the first part takes
    what rounding leaves, and smaller classes whole.
    """
    order = np.argsort(draw("split", labels.shape), kind="stable")
    shuffled_labels = labels[order]
    parts = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        members = np.flatnonzero(shuffled_labels == label)
        if len(members) >= len(shares):
            counts = [max(1, len(members) * share // sum(shares)) for share in shares[1:]]
            parts[members] = np.repeat(range(len(shares)), [len(members) - sum(counts), *counts])
    return [order[parts == part] for part in range(len(shares))]
