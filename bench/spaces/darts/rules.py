"""How methods make genotypes."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from bench.spaces.darts.genotype import INPUTS, NONE, OPERATIONS, STATES, Pair, from_pairs, pairs
from methods.contract import Path, SearchSpace

_REAL = range(NONE + 1, len(OPERATIONS))


class Genotypes(SearchSpace):
    """Each state keeps two of its edges, so the edges do not choose independently."""

    independent = False

    def sample(self, rng: np.random.Generator) -> Path:
        sources = [source for state in STATES for source in rng.permutation(len(state))[:INPUTS].tolist()]
        operations = rng.integers(_REAL.start, _REAL.stop, len(sources)).tolist()
        return from_pairs(list(zip(operations, sources, strict=True)))

    def cross(self, base: Path, other: Path, chance: float, rng: np.random.Generator) -> Path:
        """A state takes both of its edges from one parent."""
        parents = (other if draw < chance else base for draw in rng.random(len(STATES)))
        return tuple(parent[edge] for parent, state in zip(parents, STATES, strict=True) for edge in state)

    def mutate(self, path: Path, chance: float, rng: np.random.Generator) -> Path:
        chosen = pairs(path)
        for place in np.flatnonzero(rng.random(len(chosen)) < chance).tolist():
            chosen[place] = int(rng.choice(_REAL)), int(rng.choice(_free_sources(chosen, place)))
        return from_pairs(chosen)

    def neighbours(self, path: Path) -> list[Path]:
        """Those that differ from it in one operation, or in one source."""
        chosen = pairs(path)
        return [
            from_pairs([*chosen[:place], pair, *chosen[place + 1 :]])
            for place, (operation, source) in enumerate(chosen)
            for pair in [*((each, source) for each in _REAL), *((operation, at) for at in _free_sources(chosen, place))]
            if pair != (operation, source)
        ]

    def unlike(self, path: Path, rng: np.random.Generator) -> Path:
        return tuple(
            int(rng.choice([each for each in _REAL if each != old])) if new != NONE else NONE
            for old, new in zip(path, self.sample(rng), strict=True)
        )

    def derive(self, gates: Tensor) -> Path:
        """Each state keeps the two edges whose largest gate other than `none` is greatest."""
        largest, places = (each.tolist() for each in gates[:, _REAL.start :].max(1))
        kept = {edge for state in STATES for edge in sorted(state, key=lambda edge: -largest[edge])[:INPUTS]}
        return tuple(_REAL[place] if edge in kept else NONE for edge, place in enumerate(places))

    def edges_of(self, path: Path) -> Sequence[int]:
        return [edge for edge, operation in enumerate(path) if operation != NONE]


def _free_sources(chosen: Sequence[Pair], place: int) -> list[int]:
    """All that the other edge of its state does not read."""
    return [source for source in range(len(STATES[place // INPUTS])) if source != chosen[place ^ 1][1]]
