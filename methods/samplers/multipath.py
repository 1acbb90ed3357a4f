"""The control for methods that spend several passes on a step."""

from methods.contract import Route
from methods.samplers.randomnas import RandomNAS
from methods.selection import RandomPickSettings
from methods.settings import setting


class MultipathSettings(RandomPickSettings):
    paths: int = setting(3, "uniform paths in a step; nsas runs 1 + nsas.archive", ge=1, le=1000, miniature=3)


class Multipath(RandomNAS):
    """Trains the mean loss of several uniform paths a step, and picks the best of some random architectures."""

    paper = "ours, a control with the cost of nsas"
    passes = "multipath.paths"
    Settings = MultipathSettings
    trains = "several paths"
    uniform = False

    def draw(self) -> list[Route]:
        return [self.context.space.sample(self.rng) for _ in range(self.settings.paths)]
