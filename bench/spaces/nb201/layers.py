"""The arithmetic of the supernet's layers, on channels-last tensors."""

import torch
from torch import Tensor
from torch.nn import functional

from bench.spaces.nb201 import onednn
from bench.spaces.pooling import mean_pool


def convolve(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    """Keeps the size of the image, up to the stride."""
    is_small = x.is_cpu and x.numel() < onednn.LARGE // 2
    if weight.shape[-1] == 1 and is_small and (x.shape[1] > 8 or x.dtype == torch.bfloat16):
        # A matrix product has half the overhead, unless its rows are too short to fill a vector.
        return functional.linear(x.permute(0, 2, 3, 1), weight.flatten(1).to(x.dtype)).permute(0, 3, 1, 2)
    return torch.conv2d(x, weight.to(x.dtype), None, stride, weight.shape[-1] // 2)


def halve(x: Tensor, weight: Tensor) -> Tensor:
    """A 2x2 mean and then a 1x1 convolution: pairs of rows are added, and the product adds the pairs of columns."""
    count, channels, height, width = x.shape
    upper, lower = x.permute(0, 2, 3, 1).reshape(count, height // 2, 2, width // 2, 2 * channels).unbind(2)
    quarter = (weight.flatten(1) / 4).to(x.dtype)
    return functional.linear(upper + lower, torch.cat([quarter, quarter], 1)).permute(0, 3, 1, 2)


def relu(x: Tensor, *, spare: bool = False) -> Tensor:
    """A `spare` tensor is one that nothing else reads, so it may be overwritten."""
    if torch.is_grad_enabled():
        return x.relu()
    # A negative float is a negative integer too, and integers need no conversion to float32 and back.
    values = x.view(torch.int16) if x.dtype == torch.bfloat16 else x
    return (values.clamp_min_(0) if spare else values.clamp_min(0)).view(x.dtype)


def add(x: Tensor, y: Tensor, *, spare: bool = False) -> Tensor:
    """A `spare` x may be overwritten."""
    if torch.is_grad_enabled() or not spare:
        return x + y
    return onednn.add_(x, y) if onednn.suits(x) else x.add_(y)


def pool(x: Tensor) -> Tensor:
    return onednn.pool(x) if not torch.compiler.is_compiling() and onednn.suits(x) else mean_pool(x)
