"""Differentiable architecture search, to first order."""

from methods.contract import Route
from methods.samplers.logits import LogitSampler


class DARTS(LogitSampler):
    """Trains weights and logits in turn through the softmax mixture, and picks the largest logits."""

    paper = "Liu et al. 2019"
    trains = "a mixture"

    def draw(self) -> list[Route]:
        return [self.gates().detach()]
