"""The arithmetic of the supernet's layers, on channels-last tensors."""

from functools import cache
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-5
_ROW = 128
"""PyTorch's CPU kernels vectorise over channels, so narrow layers are viewed as rows of this many values."""


def convolve(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    """Keeps the size of the image, up to the stride."""
    if weight.shape[-1] == 1 and x.is_cpu and (x.shape[1] > 8 or x.dtype == torch.bfloat16):
        # A matrix product has half the overhead, unless its rows are too short to fill a vector.
        return functional.linear(x.permute(0, 2, 3, 1), weight.flatten(1).to(x.dtype)).permute(0, 3, 1, 2)
    return torch.conv2d(x, weight.to(x.dtype), None, stride, weight.shape[-1] // 2)


def halve(x: Tensor, weight: Tensor) -> Tensor:
    """A 2x2 mean and then a 1x1 convolution: pairs of rows are added, and the product adds the pairs of columns."""
    count, channels, height, width = x.shape
    upper, lower = x.permute(0, 2, 3, 1).reshape(count, height // 2, 2, width // 2, 2 * channels).unbind(2)
    quarter = (weight.flatten(1) / 4).to(x.dtype)
    return functional.linear(upper + lower, torch.cat([quarter, quarter], 1)).permute(0, 3, 1, 2)


def relu(x: Tensor) -> Tensor:
    if x.dtype == torch.bfloat16 and not x.requires_grad:
        # A negative float is a negative integer too, and integers need no conversion to float32 and back.
        return x.view(torch.int16).clamp_min(0).view(x.dtype)
    return x.relu()


def pool(x: Tensor) -> Tensor:
    """The 3x3 mean, padding not counted. As a depthwise convolution it is several times faster than `avg_pool2d`."""
    ones, counts = _pool_constants(x.shape[1:], x.dtype, x.device)
    return torch.conv2d(x, ones, None, 1, 1, 1, len(ones)).div_(counts)


@cache
def _pool_constants(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False):
        ones = torch.ones(shape[0], 1, 3, 3, dtype=dtype, device=device)
        counts = functional.conv2d(ones.new_ones(1, *shape), ones, padding=1, groups=shape[0])
        return ones, counts.contiguous(memory_format=torch.channels_last)


def batch_norm(x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
    """Normalise by the batch's own statistics."""
    channels = x.shape[1]
    pixels = _ROW // channels
    if torch.is_grad_enabled() or not x.is_cpu or pixels < 4 or x.numel() % (pixels * channels):
        return torch.batch_norm(x, scale, shift, None, None, True, 0.0, EPSILON, True)
    image = x.permute(0, 2, 3, 1)
    rows = image.reshape(-1, pixels * channels)
    # Running statistics in float32 make the kernel return float32 for bfloat16 rows.
    unused = rows.new_zeros(rows.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))
    means, variances = torch.batch_norm_update_stats(rows, unused, unused, 0.0)
    between, mean = torch.var_mean(means.view(pixels, channels), 0, correction=0)
    variance = variances.view(pixels, channels).mean(0).add_(between)
    scale, shift = (None if each is None else torch.cat([each] * pixels) for each in (scale, shift))
    rows = functional.batch_norm(rows, torch.cat([mean] * pixels), torch.cat([variance] * pixels), scale, shift)
    return rows.view(image.shape).permute(0, 3, 1, 2)


class Recalibration:
    """Takes the place of `batch_norm`: it keeps the statistics of one pass, and applies them to all later passes."""

    def __init__(self) -> None:
        self.statistics: list[tuple[Tensor, Tensor]] = []
        self.layer = 0

    def rewound(self) -> Self:
        self.layer = 0
        return self

    def __call__(self, x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
        if self.layer == len(self.statistics):
            wide = x.to(torch.promote_types(x.dtype, torch.float32))
            self.statistics.append(torch.var_mean(wide, (0, 2, 3), correction=0))
        variance, mean = self.statistics[self.layer]
        self.layer += 1
        return functional.batch_norm(x, mean, variance, scale, shift, eps=EPSILON)
