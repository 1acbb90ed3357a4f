"""Random search with weight sharing."""

from methods.contract import Judge, Path, UniformSampler
from methods.selection import RandomPickSettings, best_of_random


class RandomNAS(UniformSampler):
    """Trains one uniform path a step, and picks the best of some random architectures."""

    paper = "Li and Talwalkar 2020"
    Settings = RandomPickSettings

    def pick(self, judge: Judge) -> Path:
        return best_of_random(self.settings.candidates, self.context.space, judge, self.rng)
