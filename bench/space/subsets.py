"""The fixed subsets of the space on which methods are tuned and reported."""

import hashlib
from collections.abc import Iterable
from functools import cache

from bench.space.architecture import Architecture, expression, index


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


@cache
def is_for_tuning(architecture: Architecture) -> bool:
    """One class of equivalent cells in five, so that no reported architecture has a twin among the tuned ones."""
    return _hash(f"tuning {expression(architecture)}") % 5 == 0


def shuffled(architectures: Iterable[Architecture]) -> list[Architecture]:
    """A fixed pseudo-random order. A subset is a prefix of it, so a larger subset holds every smaller one."""
    return sorted(architectures, key=lambda architecture: _hash(f"order {index(architecture)}"))
