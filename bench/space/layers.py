"""The arithmetic of the supernet's layers, on channels-last tensors."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

EPSILON = 1e-5
_BITS = {torch.bfloat16: torch.int16}


def convolve(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    """Keeps the size of the image, up to the stride."""
    return torch.conv2d(x, weight.to(x.dtype), None, stride, (weight.shape[-1] - 1) // 2)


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
    return torch.batch_norm(x, scale, shift, None, None, True, 0.0, EPSILON, True)


class Recalibration:
    """Takes the place of `batch_norm`: it keeps the statistics of one pass, and applies them to all later passes."""

    def __init__(self) -> None:
        self.statistics: list[tuple[Tensor, Tensor]] = []
        self.layer = 0

    def rewind(self) -> None:
        self.layer = 0

    def __call__(self, x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
        if self.layer == len(self.statistics):
            wide = x.to(torch.promote_types(x.dtype, torch.float32))
            self.statistics.append(torch.var_mean(wide, (0, 2, 3), correction=0))
        variance, mean = self.statistics[self.layer]
        self.layer += 1
        return nn.functional.batch_norm(x, mean, variance, scale, shift, eps=EPSILON)
