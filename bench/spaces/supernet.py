"""What the harness needs of any space's supernet."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from bench.spaces.space import Architecture, Shape, Space
from methods.contract import Route, Watcher


class Replay(Protocol):
    """A faster way to do the training passes on a GPU."""

    notice: str | None
    """Why it declined some."""

    def __call__(self, images: Tensor, route: Route, chosen: Architecture | Tensor | None) -> Tensor | None:
        """The logits, or None for a pass that it cannot do."""


class Outputs(NamedTuple):
    features: Tensor
    """The input of the last linear layer."""
    logits: Tensor


class Supernet(nn.Module, ABC):
    """Its weights stay in float32 when its images are bfloat16. BN uses the batch's statistics."""

    operations: dict[tuple[int, int], list[nn.Parameter]]

    def __init__(self, space: Space, shape: Shape) -> None:
        """A subclass ends its own with `mark_as_built`."""
        super().__init__()
        self.space, self.shape, self.rules = space, shape, space.rules(shape)
        self.passes = {"forward_passes": 0, "backward_passes": 0}
        self.replay: Replay | None = None
        self.seen_features: list[Tensor] | None = None
        """While it is a list, a pass adds its features."""

    @abstractmethod
    def logits(self, images: Tensor, route: Route, chosen: Architecture | None) -> Tensor: ...

    @abstractmethod
    def watched(self, watcher: Watcher) -> AbstractContextManager[None]: ...

    @abstractmethod
    def calibrated(self, images: Tensor, architecture: Architecture) -> AbstractContextManager[None]:
        """Within it, BN applies the statistics that this architecture has on these images."""

    @abstractmethod
    def extract(self, architecture: Architecture) -> nn.Module:
        """The stand-alone network with a copy of these weights. Its running statistics are still to be taken."""

    def forward(self, images: Tensor, route: Route, chosen: Architecture | Tensor | None = None) -> Tensor:
        logits = None if self.replay is None else self.replay(images, route, chosen)
        if logits is None:
            logits = self.logits(images, route, tuple(chosen.tolist()) if isinstance(chosen, Tensor) else chosen)
        if self.training:
            self.passes["forward_passes"] += 1
            if logits.requires_grad:
                logits.register_hook(self._count_backward)
        return logits

    def _count_backward(self, gradient: Tensor) -> None:
        self.passes["backward_passes"] += 1

    def patches(self, weight: nn.Parameter, x: Tensor, stride: int) -> Tensor:
        return nn.functional.unfold(x, weight.shape[-1], padding=weight.shape[-1] // 2, stride=stride)[0]

    def speed_up(self, *, compiled: bool, recording: Callable[[], AbstractContextManager[Any]]) -> None:
        """Set `replay`, if the space has one."""

    def evaluator(
        self, batches: Sequence[Tensor], calibration: Tensor | None, *, stacked: bool, compiled: bool
    ) -> "Evaluator":
        """A space may give a faster one. `stacked` and `compiled` are wishes for a GPU."""
        return Evaluator(self, batches, calibration)

    def mark_as_built(self) -> None:
        self._as_built = self._wiring()

    def is_altered(self) -> bool:
        """Whether a method has added a hook, or replaced a module or a function. No shortcut is safe then."""
        return self._wiring() != self._as_built

    def _wiring(self) -> list[object]:
        everywhere = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
        wiring: list[object] = [*map(len, everywhere)]
        for module in self.modules():
            functions = sum(map(callable, vars(module).values()))
            wiring += [type(module).forward, type(module), functions - (module is self and callable(self.replay))]
            wiring += [len(module._forward_hooks), len(module._forward_pre_hooks)]
        return wiring

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No dropout and no gradients, and the passes are not counted as training's."""
        modes = [(module, module.training) for module in self.modules()]
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module, was_training in modes:
                module.training = was_training


class Evaluator:
    """The outputs of architectures on fixed batches, by the same calls as in training, so every hook takes part."""

    def __init__(self, supernet: Supernet, batches: Sequence[Tensor], calibration: Tensor | None) -> None:
        self.supernet, self.batches, self.calibration = supernet, batches, calibration

    def __call__(self, block: Sequence[Architecture], pulse: Callable[[], None]) -> list[Outputs]:
        with self.supernet.evaluating():
            return [self._whole(architecture, pulse) for architecture in block]

    def _whole(self, architecture: Architecture, pulse: Callable[[], None]) -> Outputs:
        pulse()
        images = self.calibration
        with nullcontext() if images is None else self.supernet.calibrated(images, architecture):
            by_batch = [self._one(batch, architecture) for batch in self.batches]
        return Outputs(*map(torch.cat, zip(*by_batch, strict=True)))

    def _one(self, images: Tensor, architecture: Architecture) -> Outputs:
        seen = self.supernet.seen_features = []
        try:
            logits = self.supernet(images, architecture)
        finally:
            self.supernet.seen_features = None
        return Outputs(seen[-1] if seen else logits, logits)
