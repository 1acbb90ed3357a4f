"""The fixed subsets of a space on which methods are tuned and reported."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np

from bench.spaces.space import Architecture, Space


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


@cache
def is_for_tuning(space: Space, architecture: Architecture) -> bool:
    """One class of equivalent networks in five, so that no reported architecture has a twin among the tuned ones."""
    return _hash(f"tuning {space.network_key(architecture)}") % 5 == 0


@cache
def _place(space: Space, architecture: Architecture) -> int:
    return _hash(f"order {space.index(architecture)}")


def shuffled(space: Space, architectures: Iterable[Architecture]) -> list[Architecture]:
    """A fixed pseudo-random order. A subset is a prefix of it, so a larger subset holds every smaller one."""
    return sorted(architectures, key=partial(_place, space))


def in_fixed_order(space: Space) -> Iterator[Architecture]:
    """The whole space, each once. One that is too large to list is sampled."""
    if space.all is not None:
        yield from shuffled(space, space.all)
        return
    rules, rng = space.rules(space.shape), np.random.default_rng(0)
    seen: set[Architecture] = set()
    while len(seen) < space.count:
        if (architecture := rules.sample(rng)) not in seen:
            seen.add(architecture)
            yield architecture
