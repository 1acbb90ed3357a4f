"""Whether float32 convolutions and matrix products may round their inputs, as cuDNN does to TF32 by default."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_backends: Any = torch.backends
# One switch for each operation: in torch 2.11, those of a whole backend do not reach cuDNN's convolutions. The older
# `allow_tf32` flags raise when they are read after a program has used these.
_SWITCHES = (_backends.cudnn.conv, _backends.cuda.matmul, _backends.mkldnn.conv, _backends.mkldnn.matmul)


def float32_roundings() -> tuple[str | None, ...]:
    """For each kind of kernel, `tf32` or `bf16` if it may now round to that."""
    return tuple(None if switch.fp32_precision in ("ieee", "none") else switch.fp32_precision for switch in _SWITCHES)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Inside, float32 keeps all its bits. The backward pass must be inside too."""
    with ExitStack() as restoring:
        for switch, rounding in zip(_SWITCHES, float32_roundings(), strict=True):
            if rounding:
                restoring.callback(setattr, switch, "fp32_precision", rounding)
                switch.fp32_precision = "ieee"
        yield
