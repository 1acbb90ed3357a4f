"""The self-evaluated template network."""

import heapq

from methods.contract import Judge, Path, Route
from methods.samplers.logits import LogitSampler, LogitSettings
from methods.selection import RandomPickSettings, best_of


class SETNSettings(LogitSettings, RandomPickSettings):
    pass


class SETN(LogitSampler):
    """Trains weights on uniform paths and logits through the softmax mixture, and picks the best of the likeliest."""

    paper = "Dong and Yang 2019"
    Settings = SETNSettings
    by_edge = True

    def draw(self) -> list[Route]:
        return [self.context.space.sample(self.rng)]

    def pick(self, judge: Judge) -> Path:
        return best_of(self.likeliest(self.settings.candidates), judge)

    def likeliest(self, count: int) -> list[Path]:
        """Edges are independent, so a beam of this width is exact, and the space need not be listed."""
        beam: list[tuple[float, Path]] = [(0.0, ())]
        for logits, choices in zip(self.masked_logits().tolist(), self.context.space.choices, strict=True):
            longer = ((total + logits[choice], (*path, choice)) for total, path in beam for choice in range(choices))
            beam = heapq.nlargest(count, longer)
        return [path for _, path in beam]
