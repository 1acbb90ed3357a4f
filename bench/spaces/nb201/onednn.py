"""Element-wise work on large bfloat16 tensors, as depthwise convolutions.

PyTorch's CPU kernels round to bfloat16 in software. oneDNN has an instruction for it, and takes about half the time.
"""

import torch
from torch import Tensor

from bench.devices.hardware import CPU_HAS_BF16

LARGE = 2**20
"""Values in a tensor from which the gain outweighs the dearer call."""
_is_native = CPU_HAS_BF16 and torch.backends.mkldnn.is_available()


def suits(x: Tensor) -> bool:
    return x.numel() >= LARGE and not torch.is_grad_enabled() and x.dtype == torch.bfloat16 and x.is_cpu and _is_native


def affine(x: Tensor, scale: Tensor, shift: Tensor, onto: Tensor | None = None) -> Tensor:
    """`x * scale + shift` by channel. It is added to `onto` in place, if that is given."""
    kernel, shift = scale.to(x.dtype).view(-1, 1, 1, 1), shift.to(x.dtype)
    if onto is None:
        return torch.conv2d(x, kernel, shift, groups=len(kernel))
    # The call that `torch.compile` emits for a convolution and a sum.
    fused = torch.ops.mkldnn._convolution_pointwise_.binary
    return fused(onto, x, kernel, shift, [0, 0], [1, 1], [1, 1], len(kernel), "add", None, None, [], None)


def add_(total: Tensor, x: Tensor) -> Tensor:
    return affine(x, x.new_ones(x.shape[1]), x.new_zeros(x.shape[1]), total)


def pool(x: Tensor) -> Tensor:
    """The 3x3 mean, padding not counted. Only the border needs a second pass."""
    _, channels, height, width = x.shape
    y = torch.conv2d(x, x.new_full((channels, 1, 3, 3), 1 / 9), None, 1, 1, 1, channels)
    y[:, :, :: max(height - 1, 1)] *= 3 / min(height, 2)
    y[:, :, :, :: max(width - 1, 1)] *= 3 / min(width, 2)
    return y
