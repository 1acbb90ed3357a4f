"""One training step, composed from a sampler and its add-ons."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from methods.contract import (
    AddOn,
    Batch,
    Context,
    Declared,
    Judge,
    Part,
    Path,
    Route,
    Sampler,
    Step,
    Term,
    UniformSampler,
)
from methods.state import StateCodec, modules_and_weights, tensor_bytes

_BESIDE_TRAINING = (
    "pick",
    "learned_gates",
    "objection",
    "by_edge",
    "Settings",
    "section",
    "paper",
    "passes",
    "suits",
    "version",
)


def section_of(part: type[Declared]) -> str:
    return part.section or part.__name__.lower()


def only_picks(part: type[Declared]) -> bool:
    """Whether the training is the same without this part, or with any other uniform sampler in this one's place."""
    if not issubclass(part, Part):
        return True
    plain = UniformSampler if issubclass(part, Sampler) else AddOn
    hooks = (name for name in dir(plain) if not name.startswith("_") and name not in _BESIDE_TRAINING)
    is_unchanged = all(getattr(part, name, None) == getattr(plain, name) for name in hooks)
    return is_unchanged and part.__init__ is plain.__init__


def ignores_routes(part: type[Part]) -> bool:
    """Whether an add-on acts on the optimizer alone, and so cannot tell a path from its one-hot gates."""
    hooks = ("reweigh", "watch", "extra_loss", "after_backward", "after_step")
    return all(getattr(part, name) == getattr(AddOn, name) for name in hooks)


class Method:
    def __init__(
        self, context: Context, sampler: Sampler, add_ons: Sequence[AddOn], clip: float, *, coast: bool = False
    ) -> None:
        """With `coast`, a weight that a step does not use gets a zero gradient, so that it decays and keeps moving."""
        self.context = context
        self.sampler = sampler
        self.add_ons = add_ons
        self.parts: list[Part] = [sampler, *add_ons]
        self.clip = clip
        self.weights = list(context.supernet.parameters())
        self.zeros = [(weight, torch.zeros_like(weight)) for weight in self.weights if coast]
        self.optimizer = context.optimizer
        for add_on in add_ons:
            self.optimizer = add_on.wrap(self.optimizer)
        self.watchers = [watcher for part in self.parts if (watcher := part.watch())]
        self.with_losses = [part for part in self.parts if type(part).extra_loss is not Part.extra_loss]
        self.sections = [section_of(type(part)) for part in self.parts]
        self.training = [at for at, part in enumerate(self.parts) if at == 0 or not only_picks(type(part))]
        """The places of the parts whose state training changes."""
        self.codec = self._codec([part.settings for part in self.parts])

    def _codec(self, settings: Sequence[Any]) -> StateCodec:
        context = self.context
        return StateCodec(
            [context, context.space, context.optimizer, *settings, *modules_and_weights(context.supernet)]
        )

    def train_step(self, batch: Batch) -> tuple[Tensor, list[Route]]:
        """Returns the mean loss and the routes that the sampler drew."""
        routes = self.sampler.draw()
        terms = [Term(route, 1 if self.sampler.sums_losses else 1 / len(routes)) for route in routes]
        for add_on in self.add_ons:
            terms = add_on.reweigh(terms)

        for weight in self.weights:
            weight.grad = None
        outputs, losses = [], []
        with ExitStack() as watching:
            for watcher in self.watchers:
                watching.enter_context(self.context.supernet.watched(watcher))
            for term in terms:
                logits = self.context.supernet(batch.images, term.route)
                loss = nn.functional.cross_entropy(logits, batch.labels)
                extras = (part.extra_loss(batch, term.route, logits) for part in self.with_losses)
                total = sum((extra for extra in extras if extra is not None), loss)
                (total if term.weight == 1 else term.weight * total).backward()
                outputs.append(logits.detach())
                losses.append(loss.detach())

        step = Step(batch, routes, outputs)
        for part in self.parts:
            part.after_backward(step)
        _clip([weight.grad for weight in self.weights if weight.grad is not None], self.clip)
        self._fill_idle_gradients()
        self.optimizer.step()
        for part in self.parts:
            part.after_step(step)
        self.context.step += 1
        if self.context.step == self.context.steps:
            for part in self.parts:
                part.end_training()
        return torch.stack(losses).mean(), routes

    def _fill_idle_gradients(self) -> None:
        if idle := [(weight, zero) for weight, zero in self.zeros if weight.grad is None and weight.requires_grad]:
            # An optimizer may have written to them.
            torch._foreach_zero_([zero for _, zero in idle])
            for weight, zero in idle:
                weight.grad = zero

    def pick(self, judge: Judge, search: Callable[[Judge], Path] | None = None) -> Path:
        """`search` takes the place of the sampler's pick."""
        for add_on in reversed(self.add_ons):
            if (pick := add_on.pick(judge)) is not None:
                return pick
        return (search or self.sampler.pick)(judge)

    def diagnostics(self) -> dict[str, float]:
        return {
            f"{section_of(type(part))}_{name}": float(value)
            for part in self.parts
            for name, value in part.diagnostics().items()
        }

    def state_dict(self) -> dict[str, Any]:
        parts = [self.codec.save(vars(part)) for part in self.parts]
        return {"step": self.context.step, "parts": parts, "sections": self.sections, "training": self.training}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """It may come from another method with the same training, whose parts then lie in other places."""
        self.context.step = state["step"]
        parts = dict(enumerate(self.parts))
        if state.get("sections", self.sections) != self.sections:
            parts = {theirs: parts[own] for theirs, own in zip(state["training"], self.training, strict=True)}
        codec = self._codec([parts[at].settings if at in parts else None for at in range(len(state["parts"]))])
        for at, part in parts.items():
            codec.restore(state["parts"][at], vars(part))

    def state_bytes(self) -> int:
        """Bytes that the parts keep. A part that wraps the optimizer is not charged for the optimizer's own state."""
        wrappers = sum(
            isinstance(value, torch.optim.Optimizer) and value.state is self.context.optimizer.state
            for add_on in self.add_ons
            for value in vars(add_on).values()
            if value is not self.context.optimizer
        )
        return tensor_bytes(self.state_dict()) - wrappers * tensor_bytes(self.context.optimizer.state_dict())


def _clip(gradients: list[Tensor], limit: float) -> None:
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    # Reading the norm is free on a CPU, and most steps need no scaling. On a GPU it would wait for the device.
    if not norm.is_cpu or norm > limit:
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))
