"""Synaptic flow."""

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker


class SynFlow(Ranker):
    """Sums |w · dR/dw|, where R is the sum of the logits for an image of ones, with absolute weights and no BN."""

    paper = "Tanaka et al. 2020; Abdelfattah et al. 2021"
    Settings = NetworkSettings

    def score(self, path: Path) -> float:
        network = self.networks.build(path).double().eval()
        for module in network.modules():
            if isinstance(module, _BatchNorm):
                module.forward = _unchanged  # type: ignore[method-assign, assignment]
        weights = [weight for weight in network.parameters() if weight.dim() > 1]
        for weight in network.parameters():
            weight.detach().abs_()
        flow = network(torch.ones_like(self.networks.batch(1).images, dtype=torch.float64)).sum()
        slopes = torch.autograd.grad(flow, weights, materialize_grads=True)
        return sum((weight.detach() * slope).abs().sum().item() for weight, slope in zip(weights, slopes, strict=True))


def _unchanged(x: torch.Tensor) -> torch.Tensor:
    return x
