"""PyTorch's fused SGD, with less Python before its kernel."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from methods.optimizers import Unmarked


class LeanSGD(Unmarked, torch.optim.SGD):
    """The stock step visits each weight several times, which takes longer than a GPU's whole forward pass."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if weights := [weight for weight in group["params"] if weight.grad is not None]:
                    torch._fused_sgd_(
                        weights,
                        [weight.grad for weight in weights],
                        list(map(self._momentum, weights)) if group["momentum"] else [],
                        is_first_step=False,
                        **{name: group[name] for name in _RULE},
                    )
        return loss

    def _momentum(self, weight: Tensor) -> Tensor:
        """Zeros give the same first step as no buffer."""
        state = self.state[weight]
        if state.get("momentum_buffer") is None:
            state["momentum_buffer"] = torch.zeros_like(weight)
        return state["momentum_buffer"]


_RULE = ("lr", "momentum", "weight_decay", "dampening", "nesterov", "maximize")
