"""Few architectures whose mean cost is close to that of the whole space."""

import numpy as np

from bench.measuring.scoring import BLOCK, distinct
from bench.spaces.space import Architecture, Space
from bench.speed.contestants import SPACE


def balanced_rounds(count: int, space: Space = SPACE) -> list[list[Architecture]]:
    """Each round has every operation once on every edge, so a cost that adds up over edges has no sampling error."""
    rng = np.random.default_rng(0)
    return [
        list(zip(*(rng.permutation(choices).tolist() for choices in space.choices), strict=True)) for _ in range(count)
    ]


def typical_blocks(count: int) -> tuple[int, list[list[Architecture]]]:
    """How many architectures a run scores of all, and some of its blocks: those at evenly spaced ranks of size."""
    cells = list(distinct(SPACE, SPACE.all or (), SPACE.computation).values())
    blocks = [cells[start : start + BLOCK] for start in range(0, len(cells) - BLOCK + 1, BLOCK)]
    blocks.sort(key=lambda block: sum(SPACE.size(SPACE.live(cell), SPACE.shape) for cell in block))
    return len(cells), [blocks[int((rank + 0.5) / count * len(blocks))] for rank in range(count)]
