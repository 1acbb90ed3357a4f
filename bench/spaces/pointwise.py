"""1x1 convolutions that train faster on a CPU. On small images, a matrix product is quicker than oneDNN."""

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_PIXELS = 4096
"""Of a whole batch."""
FEWEST_CHANNELS = 16


class Pointwise(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        is_plain = x.is_cpu and not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
        is_small = is_plain and x.numel() <= MOST_PIXELS * self.in_channels
        if is_small and x.is_contiguous(memory_format=torch.channels_last):
            return functional.linear(x.movedim(1, -1), self.weight.flatten(1)).movedim(-1, 1)
        return super().forward(x)


def pointwise(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    """Without a bias."""
    kind = Pointwise if stride == 1 and inputs >= FEWEST_CHANNELS else nn.Conv2d
    return kind(inputs, outputs, 1, stride, bias=False)
