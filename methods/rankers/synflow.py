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
        network, weights = self.networks.build(path), []
        for module in network.modules():
            module.training = False
            if isinstance(module, _BatchNorm):
                module.forward = _unchanged  # type: ignore[method-assign, assignment]
                continue
            for weight in module.parameters(recurse=False):
                # In float64, convolutions are quickest in the plain layout.
                weight.data = weight.data.to(torch.float64, memory_format=torch.contiguous_format).abs_()
                weights += [weight] * (weight.dim() > 1)
        ones = torch.ones(self.networks.batch(1).images.shape, dtype=torch.float64, device=weights[0].device)
        flow = network.double()(ones).sum()
        slopes = torch.autograd.grad(flow, weights, materialize_grads=True)
        return sum((weight.detach() * slope).abs().sum().item() for weight, slope in zip(weights, slopes, strict=True))


def _unchanged(x: torch.Tensor) -> torch.Tensor:
    return x
