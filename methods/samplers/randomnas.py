"""Random search with weight sharing."""

from methods.contract import Judge, Path, Route, Sampler
from methods.selection import RandomPickSettings, best_of_random


class RandomNAS(Sampler):
    """Trains one uniform path a step, and picks the best of some random architectures."""

    paper = "Li and Talwalkar 2020"
    Settings = RandomPickSettings
    uniform = True

    def draw(self) -> list[Route]:
        return [self.context.space.sample(self.rng)]

    def pick(self, judge: Judge) -> Path:
        return best_of_random(self.settings.candidates, self.context.space, judge, self.rng)
