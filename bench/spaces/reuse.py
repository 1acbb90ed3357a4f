"""Layers without weights that run once for each tensor in a training pass, however many edges read that tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

_OUTPUTS = ContextVar[WeakIdKeyDictionary | None]("outputs", default=None)


@contextmanager
def reusing_outputs() -> Iterator[None]:
    """Without gradients it does nothing, since it would keep tensors that nothing else does."""
    token = _OUTPUTS.set(WeakIdKeyDictionary() if torch.is_grad_enabled() else None)
    try:
        yield
    finally:
        _OUTPUTS.reset(token)


class Reused(nn.Module):
    """A first base class. Layers of one class may differ only in their stride, and nothing may overwrite their tensors.

    Outside `reusing_outputs`, each layer has an output of its own, as a ranker's hooks expect.
    """

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling() or (outputs := _OUTPUTS.get()) is None:
            return super().forward(x)
        known = outputs.setdefault(x, {})
        if (kind := (type(self), getattr(self, "stride", 1))) not in known:
            known[kind] = super().forward(x)
        return known[kind]
