"""The 3x3 mean, padding not counted, as a depthwise convolution.

`avg_pool2d` is slower, and on CUDA has had wrong gradients for padded channels-last input (pytorch/pytorch#188344).
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def mean_pool(x: Tensor, stride: int = 1) -> Tensor:
    if torch.compiler.is_compiling():
        return (_BoxSum.apply(x) / _box_sum(x.new_ones(x.shape[2:])))[..., ::stride, ::stride]
    if x.is_cpu and x.dtype == torch.float64:
        # oneDNN has no float64, and PyTorch's own convolution would take the channels one at a time.
        return functional.avg_pool2d(x, 3, stride, 1, count_include_pad=False)
    ones, counts = _constants(x.shape[1:], stride, x.dtype, x.device)
    return torch.conv2d(x, ones, None, stride, 1, 1, len(ones)).div_(counts)


def _box_sum(x: Tensor) -> Tensor:
    """Shifted copies, which a compiler fuses with what comes before and after."""
    padded, (height, width) = functional.pad(x, (1, 1, 1, 1)), x.shape[-2:]
    first, *others = (padded[..., top : top + height, left : left + width] for top in range(3) for left in range(3))
    return sum(others, first)


class _BoxSum(torch.autograd.Function):
    """The sum is its own adjoint."""

    @staticmethod
    def forward(call: Any, x: Tensor) -> Tensor:
        return _box_sum(x)

    @staticmethod
    def backward(call: Any, slope: Tensor) -> Tensor:
        return _box_sum(slope)


class MeanPool(nn.Module):
    def __init__(self, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return mean_pool(x, self.stride)


@cache
def _constants(shape: torch.Size, stride: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        ones = torch.ones(shape[0], 1, 3, 3, dtype=dtype)
        counts = functional.conv2d(ones.new_ones(1, *shape), ones, None, stride, 1, groups=shape[0])
        return ones.to(device), counts.contiguous(memory_format=torch.channels_last).to(device)
