"""Few architectures whose mean cost is close to that of the whole space."""

import numpy as np

from bench.measuring.scoring import BLOCK, distinct
from bench.space.architecture import ALL, EDGES, OPERATIONS, Architecture, live, parameter_count


def balanced_rounds(count: int) -> list[list[Architecture]]:
    """Each round has every operation once on every edge, so a cost that adds up over edges has no sampling error."""
    rng = np.random.default_rng(0)
    return [list(zip(*(rng.permutation(len(OPERATIONS)).tolist() for _ in EDGES), strict=True)) for _ in range(count)]


def typical_blocks(count: int) -> tuple[int, list[list[Architecture]]]:
    """How many architectures a run scores of all, and some of its blocks: those at evenly spaced ranks of size."""
    cells = list(distinct(ALL).values())
    blocks = [cells[start : start + BLOCK] for start in range(0, len(cells) - BLOCK + 1, BLOCK)]
    blocks.sort(key=lambda block: sum(parameter_count(live(cell)) for cell in block))
    return len(cells), [blocks[int((rank + 0.5) / count * len(blocks))] for rank in range(count)]
