"""The 3x3 mean, padding not counted, as a depthwise convolution.

`avg_pool2d` is slower, and on CUDA has had wrong gradients for padded channels-last input (pytorch/pytorch#188344).
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional


def mean_pool(x: Tensor, stride: int = 1) -> Tensor:
    if torch.compiler.is_compiling():
        return functional.avg_pool2d(x, 3, stride, 1, count_include_pad=False)
    ones, counts = _constants(x.shape[1:], stride, x.dtype, x.device)
    return torch.conv2d(x, ones, None, stride, 1, 1, len(ones)).div_(counts)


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
