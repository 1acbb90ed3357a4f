"""A 5x5 depthwise convolution that trains faster on a CPU.

oneDNN's quick kernel for the weights' gradient takes at most three columns. Two such calls take a third of the time
of its general one.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class _InHalves(torch.autograd.Function):
    @staticmethod
    def forward(call: Any, x: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
        call.save_for_backward(x, weight)
        call.stride = stride
        return torch.conv2d(x, weight, None, stride, 2, 1, len(weight))

    @staticmethod
    def backward(call: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = call.saved_tensors
        geometry = call.stride, (2, 2), (1, 1), False, (0, 0), len(weight)
        by_x = torch.ops.aten.convolution_backward(slope, x, weight, None, *geometry, (True, False, False))[0]
        left, right = (
            conv2d_weight(
                functional.pad(x, (*sides, 2, 2)), (len(weight), 1, 5, 3), slope, call.stride, groups=len(weight)
            )
            for sides in ((2, 0), (0, 2))
        )
        return by_x, torch.cat([left, right[..., 1:]], -1), None


class Depthwise5x5(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.is_cpu and x.dtype == self.weight.dtype and not torch.compiler.is_compiling():
            return _InHalves.apply(x, self.weight, self.stride)
        return super().forward(x)
