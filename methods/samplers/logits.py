"""What the differentiable samplers share: a logit for each operation, trained by Adam on validation batches."""

import torch
from torch import Tensor

from methods.contract import Batch, Judge, Path, Sampler, Step
from methods.errors import require_finite
from methods.optimizers import LeanAdam
from methods.settings import Range, Settings, setting


class LogitSettings(Settings):
    lr: float = setting(3e-4, "Adam's rate for the architecture logits", gt=0, tune=Range(1e-4, 1e-2, log=True))
    weight_decay: float = setting(1e-3, "decay of the architecture logits", ge=0, tune=Range(1e-5, 1e-2, log=True))


class LogitSampler(Sampler):
    """Follows each weight step with one step of the logits, and picks the largest logit of each edge."""

    passes = "2"
    Settings = LogitSettings

    def setup(self) -> None:
        like = next(self.context.supernet.parameters())
        self.padding = ~self.context.space.mask.to(like.device)
        self.logits = torch.tensor(1e-3 * self.rng.standard_normal(self.padding.shape)).to(like).requires_grad_()
        self.adam = LeanAdam(
            [self.logits], self.settings.lr, betas=(0.5, 0.999), weight_decay=self.settings.weight_decay
        )

    def masked_logits(self) -> Tensor:
        """Minus infinity where an edge has no such operation."""
        return _checked(self.logits, "The architecture logits").masked_fill(
            self.padding.to(self.logits.device), -torch.inf
        )

    def gates(self) -> Tensor:
        return self.masked_logits().softmax(1)

    def architecture_loss(self, batch: Batch) -> Tensor:
        return self.context.loss(batch, self.gates())

    def logit_gradient(self, batch: Batch) -> Tensor:
        """Asks for the logits' gradient alone, so that none is computed for the weights."""
        return torch.autograd.grad(self.architecture_loss(batch), self.logits)[0]

    def descend(self, gradient: Tensor) -> None:
        self.logits.grad = _checked(gradient, "The gradients of the architecture logits")
        self.adam.step()

    def after_step(self, step: Step) -> None:
        self.descend(self.logit_gradient(self.context.validation_batch()))

    def pick(self, judge: Judge) -> Path:
        return self.context.space.derive(self.learned_gates())

    @torch.no_grad()
    def diagnostics(self) -> dict[str, float]:
        return {"entropy": torch.special.entr(self.learned_gates()).sum(1).mean().item()}

    def mean_gates(self) -> Tensor:
        return self.gates()

    def learned_gates(self) -> Tensor:
        return require_finite(self.mean_gates().detach().cpu(), "The architecture logits")


def _checked(values: Tensor, what: str) -> Tensor:
    """A GPU is not made to wait at every step. Its logits are checked when they are read."""
    return require_finite(values, what) if values.is_cpu else values
