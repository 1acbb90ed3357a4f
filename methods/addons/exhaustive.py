"""A pick that leaves no architecture out."""

import itertools
import math

from methods.contract import AddOn, Judge, Path
from methods.errors import UserError
from methods.selection import best_of

LARGEST_SPACE = 1_000_000


class Exhaustive(AddOn):
    """Replaces the sampler's pick by the best-scored architecture of the whole space."""

    paper = "ours"

    def setup(self) -> None:
        if math.prod(self.context.space.choices) > LARGEST_SPACE:
            raise UserError(f"An exhaustive pick is limited to {LARGEST_SPACE:,} architectures. Leave it out.")

    def pick(self, judge: Judge) -> Path:
        return best_of(judge.candidates or list(itertools.product(*map(range, self.context.space.choices))), judge)
