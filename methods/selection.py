"""Ways to pick an architecture from a trained supernet."""

from collections.abc import Sequence

import numpy as np

from methods.contract import Judge, Path, SearchSpace
from methods.settings import Settings, setting

_TRIES_PER_CHILD = 10
_CLIMBS = 5
_MOST_NEIGHBOURS = 1000
"""The climbs end once they have looked at this many, which only a vast space takes."""


class RandomPickSettings(Settings):
    candidates: int = setting(100, "architectures scored for the pick", ge=1, le=1_000_000, miniature=100)


class EvolutionSettings(Settings):
    population: int = setting(50, "architectures scored in each generation", ge=2, le=100_000, miniature=50)
    generations: int = setting(20, "generations of the evolutionary pick", ge=1, le=10_000, miniature=4)
    parents: int = setting(10, "the best architectures so far, which breed", ge=1)
    mutation: float = setting(0.1, "chance that a mutation draws an edge anew", gt=0, le=1)


def best_of(paths: Sequence[Path], judge: Judge) -> Path:
    return paths[int(np.argmax(judge.score(paths)))]


def best_of_random(count: int, space: SearchSpace, judge: Judge, rng: np.random.Generator) -> Path:
    if judge.candidates is None:
        return best_of([space.sample(rng) for _ in range(count)], judge)
    return best_of([judge.candidates[at] for at in rng.permutation(len(judge.candidates))[:count].tolist()], judge)


def climb(starts: Sequence[Path], space: SearchSpace, judge: Judge) -> Path:
    """From each of the best few starts, move to the best neighbour until none is better."""
    if judge.candidates is not None:
        return best_of(judge.candidates, judge)
    summits, seen = [], set[Path]()
    for at in np.argsort(-judge.score(starts), kind="stable")[:_CLIMBS]:
        path = starts[at]
        while len(seen) < _MOST_NEIGHBOURS:
            seen.update(around := [path, *space.neighbours(path)])
            if (path := best_of(around, judge)) == around[0]:
                break
        summits.append(path)
    return best_of(summits, judge)


def evolve(settings: EvolutionSettings, space: SearchSpace, judge: Judge, rng: np.random.Generator) -> Path:
    """Half of each generation comes from mutation and half from crossover, and random paths fill any gap."""
    scores: dict[Path, float] = {}
    parents: list[Path] = []

    def parent() -> Path:
        return parents[rng.integers(len(parents))]

    breeding = [
        (settings.population // 2, lambda: space.mutate(parent(), settings.mutation, rng)),
        (settings.population, lambda: space.cross(parent(), parent(), 0.5, rng)),
    ]
    for _ in range(settings.generations):
        children: dict[Path, None] = {}
        for wanted, make in [*(breeding if parents else []), (settings.population, lambda: space.sample(rng))]:
            for _ in range(_TRIES_PER_CHILD * wanted):
                if len(children) < wanted and (child := make()) not in scores:
                    children[child] = None
        if children:
            scores.update(zip(children, judge.score(list(children)), strict=True))
        parents = sorted(scores, key=scores.__getitem__, reverse=True)[: settings.parents]
    return parents[0]
