"""Differentiable architecture search, to second order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from methods.contract import Batch, Step
from methods.precision import exact_float32
from methods.samplers.darts import DARTS
from methods.samplers.logits import LogitSettings
from methods.settings import setting


class DARTS2Settings(LogitSettings):
    radius: float = setting(0.01, "length of the weights' move in the finite difference", gt=0)


class DARTS2(DARTS):
    """DARTS whose logits descend the validation loss as it would be after one more weight step.

    With that step's rate ξ, its end w', and v = ∇w L_valid(w'), the logits' gradient is

        ∇α L_valid(w') - ξ (∇α L_train(w + εv) - ∇α L_train(w - εv)) / 2ε,    ε = radius / |v|.
    """

    passes = "4"
    Settings = DARTS2Settings

    def after_backward(self, step: Step) -> None:
        # Here the training gradient is at hand, which saves the pass that would compute it again.
        self.descend(self.unrolled_gradient(step.batch, self.context.validation_batch()))

    def after_step(self, step: Step) -> None:
        """The logits have moved already."""

    def unrolled_gradient(self, training: Batch, validation: Batch) -> Tensor:
        optimizer, radius = self.context.optimizer, self.settings.radius
        (group,) = optimizer.param_groups
        weights = [weight for weight in group["params"] if weight.grad is not None]
        update = torch._foreach_add([weight.grad for weight in weights], _data(weights), alpha=group["weight_decay"])
        for weight, part in zip(weights, update, strict=True):
            if (momentum := optimizer.state[weight].get("momentum_buffer")) is not None:
                part.add_(momentum, alpha=group["momentum"])

        with _moved(weights, update, -group["lr"]):
            direct, *slope = torch.autograd.grad(self.architecture_loss(validation), [self.logits, *weights])
        length = torch.stack(torch._foreach_norm(slope)).norm()
        # Where the length is 0 so is the difference, and finding that out would wait for a GPU.
        epsilon = radius / torch.where(length > 0, length, 1)
        move = torch._foreach_mul(slope, epsilon)
        # The move is far below what bfloat16 and TF32 resolve, so these two passes run in the weights' full precision.
        training = training._replace(images=training.images.to(self.logits.dtype))
        with exact_float32(), _moved(weights, move, 1):
            ahead = self.logit_gradient(training)
        with exact_float32(), _moved(weights, move, -1):
            behind = self.logit_gradient(training)
        return direct - group["lr"] * (ahead - behind) / (2 * epsilon)


def _data(weights: Sequence[Tensor]) -> list[Tensor]:
    return [weight.detach() for weight in weights]


@contextmanager
def _moved(weights: Sequence[Tensor], direction: Sequence[Tensor], distance: float) -> Iterator[None]:
    """Afterwards the weights are copied back, since moving them back would round."""
    values = _data(weights)
    before = [value.clone() for value in values]
    torch._foreach_add_(values, list(direction), alpha=distance)
    try:
        yield
    finally:
        torch._foreach_copy_(values, before)
