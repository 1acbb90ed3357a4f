"""Dirichlet architecture search."""

import torch
from torch import Tensor
from torch.nn import functional

from methods.samplers.darts import DARTS


class DrNAS(DARTS):
    """Trains a mixture drawn from a learned Dirichlet distribution on each edge, and picks the largest means.

    The concentration is elu(logit) + 1, so the logits' decay pulls it to the flat Dirichlet.
    """

    paper = "Chen et al. 2021"

    def setup(self) -> None:
        super().setup()
        self.generator = torch.Generator().manual_seed(int(self.rng.integers(2**62)))

    def concentration(self) -> Tensor:
        return (functional.elu(self.masked_logits()) + 1).clamp(min=torch.finfo(self.logits.dtype).eps)

    def gates(self) -> Tensor:
        # Normalised gamma draws are Dirichlet. Unlike `Dirichlet.rsample`, this differentiable draw takes a generator.
        # A GPU draws from its global one, which the harness seeds and saves.
        return self._shares(torch._standard_gamma(self.concentration(), self.generator if self.logits.is_cpu else None))

    def mean_gates(self) -> Tensor:
        return self._shares(self.concentration())

    def _shares(self, amounts: Tensor) -> Tensor:
        amounts = amounts.masked_fill(self.padding.to(amounts.device), 0)
        return amounts / amounts.sum(1, keepdim=True)
