"""Momentum, orthogonalised by Newton-Schulz iteration."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from methods.contract import AddOn
from methods.settings import Range, Settings, setting

_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


class MuonSettings(Settings):
    lr: float = setting(
        0.02, "first rate of the convolutions; it follows the schedule", gt=0, tune=Range(0.005, 0.1, log=True)
    )
    weight_decay: float = setting(0.01, "decoupled decay of the convolutions", ge=0, tune=Range(1e-3, 0.3, log=True))


class Muon(AddOn):
    """Steps each convolution along its momentum with all singular values near 1. SGD keeps the other weights.

    A step's length then no longer depends on how much gradient the drawn path lets through to an operation.
    """

    paper = "Jordan et al. 2024"
    Settings = MuonSettings

    def setup(self) -> None:
        self.hidden: dict[Tensor, Tensor] = {}
        # As part of SGD's own step, the update is seen by any add-on that wraps the optimizer.
        self.context.optimizer.register_step_pre_hook(self._step_convolutions)
        self.context.optimizer.register_step_post_hook(self._restore_gradients)

    @torch.no_grad()
    def _step_convolutions(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in optimizer.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.dim() > 2:
                    alike[weight.shape].append(weight)
                    self.hidden[weight], weight.grad = weight.grad, None
            lr = self.settings.lr * group["lr"] / group["initial_lr"]
            for weights in alike.values():
                gradients = [self.hidden[weight] for weight in weights]
                momenta = [optimizer.state[weight]["momentum_buffer"] for weight in weights]
                torch._foreach_mul_(momenta, group["momentum"])
                torch._foreach_add_(momenta, gradients)
                ahead = torch.stack(torch._foreach_add(gradients, momenta, alpha=group["momentum"]))
                updates = orthogonalised(ahead.flatten(2)).reshape(ahead.shape)
                torch._foreach_mul_(weights, 1 - lr * self.settings.weight_decay)
                torch._foreach_add_(weights, updates.unbind(), alpha=-lr)

    def _restore_gradients(self, *_: Any) -> None:
        for weight, gradient in self.hidden.items():
            weight.grad = gradient
        self.hidden.clear()


def orthogonalised(matrices: Tensor) -> Tensor:
    """For each U S Vᵀ of a batch, U S' Vᵀ with S' between about 0.7 and 1.2."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x.bmm(x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
