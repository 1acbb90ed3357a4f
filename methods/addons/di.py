"""Disturbance-immune weight sharing."""

from statistics import fmean
from typing import Literal

import torch
from torch import Tensor, nn

from methods.contract import AddOn, Step, Watcher
from methods.settings import Range, Settings, setting


class DISettings(Settings):
    alpha: float = setting(1.0, "α; a larger one protects less", ge=1e-6, tune=Range(1e-2, 1e6, log=True))
    scope: Literal["operations", "all"] = setting(
        "operations", "all also protects the convolutions outside the cells", tune=("operations", "all")
    )


class DI(AddOn):
    """Multiplies a convolution's gradient by P = α (α I + Σ x xᵀ)⁻¹, over the patches x of its earlier mean inputs."""

    paper = "Niu et al. 2021"
    Settings = DISettings

    def setup(self) -> None:
        supernet = self.context.supernet
        searched = [weight for weights in supernet.operations.values() for weight in weights]
        self.protected = dict.fromkeys(supernet.parameters() if self.settings.scope == "all" else searched)
        # I + Σ x xᵀ / α, the inverse of P. In float32 the sum would soon swallow the identity.
        self.inverses: dict[nn.Parameter, Tensor] = {}
        self.turn_projectors: dict[nn.Parameter, Tensor] = {}
        self.inputs: list[tuple[nn.Parameter, Tensor, int]] = []

    def watch(self) -> Watcher:
        return self._keep_mean

    def _keep_mean(self, weight: nn.Parameter, x: Tensor, stride: int) -> None:
        if weight in self.protected:
            self.inputs.append((weight, x.mean(0, keepdim=True, dtype=weight.dtype), stride))

    def after_backward(self, step: Step) -> None:
        for weight in self.turn_projectors if self.context.in_turns else self.inverses:
            if weight.grad is not None:
                rows = weight.grad.reshape(*self.inverses[weight].shape[:-2], -1, weight[0].numel())
                weight.grad.copy_(self._projected(weight, rows).reshape(weight.shape))
        for weight, mean, stride in self.inputs:
            # Each group of filters has inputs of its own, and so a projector of its own.
            patches = self.context.supernet.patches(weight, mean.double(), stride)
            if weight not in self.inverses:
                self.inverses[weight] = torch.diag_embed(patches.new_ones(patches.shape[:-1]))
            self.inverses[weight].add_(patches @ patches.mT, alpha=1 / self.settings.alpha)
        self.inputs.clear()

    def _projected(self, weight: nn.Parameter, rows: Tensor) -> Tensor:
        if self.context.in_turns:
            return rows @ self.turn_projectors[weight]
        return torch.cholesky_solve(rows.mT.double(), self._factor(weight)).mT

    def _factor(self, weight: nn.Parameter) -> Tensor:
        # The checked form would wait for a GPU. Only inputs that are not finite fail, and then so does the loss.
        return torch.linalg.cholesky_ex(self.inverses[weight]).L

    def _projectors(self) -> dict[nn.Parameter, Tensor]:
        return {weight: torch.cholesky_inverse(self._factor(weight)).to(weight.dtype) for weight in self.inverses}

    def end_turn(self) -> None:
        self.turn_projectors = self._projectors()

    def diagnostics(self) -> dict[str, float]:
        """Means over the protected convolutions that have run."""
        sizes = {weight: inverse.shape[-1] for weight, inverse in self.inverses.items()}
        projectors = self.turn_projectors if self.context.in_turns else self._projectors()
        traces = [
            size * projectors[weight].diagonal(0, -2, -1).mean().item() if weight in projectors else size
            for weight, size in sizes.items()
        ]
        return {"effective_rank": fmean(traces or [0]), "dimensions": fmean(list(sizes.values()) or [0])}
