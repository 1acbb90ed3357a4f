"""Interleaved timings, so that a machine whose speed drifts treats all contestants alike."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter

import torch

from bench.spaces.space import Architecture
from bench.speed.contestants import Contestant

Work = Callable[[Sequence[Architecture]], object]
Rounds = Sequence[Sequence[Architecture]]


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    start = perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return perf_counter() - start


def train(contestant: Contestant, cells: Sequence[Architecture]) -> None:
    for cell in cells:
        contestant.step(cell)


def interleaved(works: Mapping[str, tuple[Work, Rounds]], device: torch.device) -> dict[str, float]:
    """Seconds for each architecture. The order rotates, since a contestant inherits the last one's caches and heap."""
    seconds, names = dict.fromkeys(works, 0.0), deque(works)
    for turn in range(max(len(rounds) for _, rounds in works.values())):
        for name in names:
            work, rounds = works[name]
            if turn < len(rounds):
                seconds[name] += seconds_of(partial(work, rounds[turn]), device)
        names.rotate()
    return {name: seconds[name] / sum(map(len, rounds)) for name, (_, rounds) in works.items()}
