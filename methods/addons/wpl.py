"""The weight plasticity loss."""

from typing import Literal

import torch
from torch import Tensor

from methods.contract import AddOn, Route, Step
from methods.settings import Range, Settings, setting


class WPLSettings(Settings):
    alpha: float = setting(100.0, "α, the weight of the penalty", ge=0, tune=Range(1.0, 1e4, log=True))
    interval: int = setting(
        10, "steps between renewals of the anchor and of F", ge=2, tune=Range(2, 100, log=True), miniature=3
    )
    fisher_decay: float = setting(0.1, "share of the old F that a renewal keeps", ge=0, lt=1)
    scope: Literal["all", "operations"] = setting("all", "operations leaves the weights outside the cells free")
    warmup: float = setting(0.0, "share of the run before the penalty begins", ge=0, lt=1, miniature=0.25)


class WPL(AddOn):
    """Adds (α / 2) Σ F (w - w*)², which holds weights that mattered to earlier paths near their anchor w*."""

    paper = "Benyahia et al. 2019"
    passes = "+1 for each route, every wpl.interval steps"
    Settings = WPLSettings

    def setup(self) -> None:
        supernet = self.context.supernet
        searched = [weight for weights in supernet.operations.values() for weight in weights]
        self.weights = list(supernet.parameters() if self.settings.scope == "all" else searched)
        self.fisher = {weight: torch.zeros_like(weight) for weight in self.weights}
        self.anchor = {weight: weight.detach().clone() for weight in self.weights}
        self.latest: list[Route] = []
        self.penalty = torch.zeros(())

    @torch.no_grad()
    def after_backward(self, step: Step) -> None:
        used = {weight: weight.grad for weight in self.weights if weight.grad is not None}
        if not used or self.context.progress < self.settings.warmup:
            return
        drifts = torch._foreach_sub(list[Tensor](used), [self.anchor[weight] for weight in used])
        fisher = [self.fisher[weight] for weight in used]
        torch._foreach_addcmul_(list(used.values()), fisher, drifts, self.settings.alpha)

    def after_step(self, step: Step) -> None:
        self.latest = step.routes
        if not self.context.in_turns and (self.context.step + 1) % self.settings.interval == 0:
            self.end_turn()

    def end_turn(self) -> None:
        if not self.latest:
            return
        batch, decay = self.context.validation_batch(), self.settings.fisher_decay
        loss = torch.stack([self.context.loss(batch, route) for route in self.latest]).mean()
        gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        self.penalty = self._penalty()
        for weight, gradient in zip(self.weights, gradients, strict=True):
            self.anchor[weight].copy_(weight.detach())
            if gradient is not None:
                self.fisher[weight].lerp_(gradient.square(), 1 - decay)

    @torch.no_grad()
    def _penalty(self) -> Tensor:
        terms = [(self.fisher[weight] * (weight - self.anchor[weight]).square()).sum() for weight in self.weights]
        return self.settings.alpha / 2 * torch.stack(terms).sum()

    def diagnostics(self) -> dict[str, float]:
        """The penalty just before the latest renewal, which sets it back to zero."""
        return {"penalty": self.penalty.item()}
