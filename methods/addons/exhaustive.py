"""A pick that leaves no architecture out."""

import itertools
import math

from methods.contract import AddOn, Judge, Path, SearchSpace
from methods.selection import best_of

LARGEST_SPACE = 1_000_000


class Exhaustive(AddOn):
    """Replaces the sampler's pick by the best-scored architecture of the whole space."""

    paper = "ours"

    @classmethod
    def objection(cls, space: SearchSpace) -> str | None:
        is_too_large = math.prod(space.choices) > LARGEST_SPACE
        return f"an exhaustive pick is limited to {LARGEST_SPACE:,} architectures" if is_too_large else None

    def pick(self, judge: Judge) -> Path:
        return best_of(judge.candidates or list(itertools.product(*map(range, self.context.space.choices))), judge)
