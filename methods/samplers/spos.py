"""Single path one-shot search."""

from methods.contract import Judge, Path, UniformSampler
from methods.selection import EvolutionSettings, evolve


class SPOS(UniformSampler):
    """Trains one uniform path a step, and picks by evolution on the supernet's scores."""

    paper = "Guo et al. 2020"
    Settings = EvolutionSettings

    def pick(self, judge: Judge) -> Path:
        return evolve(self.settings, self.context.space, judge, self.rng)
