"""Synaptic flow."""

import math

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker


class SynFlow(Ranker):
    """Sums |w · dR/dw|, where R is the sum of the logits for an image of ones, with absolute weights and no BN."""

    paper = "Tanaka et al. 2020; Abdelfattah et al. 2021"
    Settings = NetworkSettings

    def score(self, path: Path) -> float:
        """Positive terms never cancel, so float32 lacks only range. A GPU would round it to TF32."""
        ones = torch.ones_like(self.networks.batch(1).images)
        if ones.is_cpu and 1e-30 < (flow := _flow(self.networks.build(path), ones)) < math.inf:
            return flow
        return _flow(self.networks.build(path).double(), ones.double())


def _flow(network: nn.Module, ones: Tensor) -> float:
    for module in network.eval().modules():
        if isinstance(module, _BatchNorm):
            module.forward = _unchanged  # type: ignore[method-assign, assignment]
    weights = []
    for weight in network.parameters():
        weight.detach().abs_()
        if weight.dim() > 1:
            weights.append(weight)
    slopes = torch.autograd.grad(network(ones).sum(), weights, materialize_grads=True)
    return sum((weight.detach() * slope).abs_().sum().item() for weight, slope in zip(weights, slopes, strict=True))


def _unchanged(x: Tensor) -> Tensor:
    return x
