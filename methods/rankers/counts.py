"""Size and arithmetic, without the operations that cannot affect the output."""

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker


class Params(Ranker):
    """Counts the parameters."""

    Settings = NetworkSettings

    def score(self, path: Path) -> float:
        return self.networks.size(path)


class Flops(Ranker):
    """Counts the multiply-adds for one image."""

    Settings = NetworkSettings

    def score(self, path: Path) -> float:
        return self.networks.flops(path)
