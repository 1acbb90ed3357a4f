"""Single path one-shot search."""

from methods.contract import Judge, Path, Route, Sampler
from methods.selection import EvolutionSettings, evolve


class SPOS(Sampler):
    """Trains one uniform path a step, and picks by evolution on the supernet's scores."""

    paper = "Guo et al. 2020"
    Settings = EvolutionSettings
    uniform = True

    def draw(self) -> list[Route]:
        return [self.context.space.sample(self.rng)]

    def pick(self, judge: Judge) -> Path:
        return evolve(self.settings, self.context.space, judge, self.rng)
