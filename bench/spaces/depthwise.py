"""Depthwise convolutions that train faster on a CPU.

oneDNN's quick kernel for the weights' gradient takes at most three columns, no dilation, and no image that is smaller
than the kernel. Its general one takes two to ten times as long as the detours here.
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
        # `needs_input_grad` stays true when only other gradients are asked for, as in a step of architecture logits.
        if not (call.needs_input_grad[1] and torch._C._will_engine_execute_node(call.next_functions[1][0])):
            return by_x, None, None
        left, right = (
            conv2d_weight(
                functional.pad(x, (*sides, 2, 2)), (len(weight), 1, 5, 3), slope, call.stride, groups=len(weight)
            )
            for sides in ((2, 0), (0, 2))
        )
        return by_x, torch.cat([left, right[..., 1:]], -1), None


def _undilated(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    if weight.shape[-1] == 5 and max(x.shape[2:]) <= 2:
        weight = weight[..., 1:-1, 1:-1]  # The outer ring meets only padding.
    is_tiny = min(x.shape[2:]) < weight.shape[-1]
    # In bfloat16 a stride or a tiny image gets oneDNN's reference kernel, which is ten times slower.
    given, dtype = x.dtype, weight.dtype if stride > 1 or is_tiny else x.dtype
    x, weight = x.to(dtype), weight.to(dtype)
    if weight.shape[-1] == 5:
        # A view, since the engine does not say whether it needs the gradient of a leaf.
        return _InHalves.apply(x, weight[:], (stride, stride)).to(given)
    padding = weight.shape[-1] // 2
    if is_tiny:
        x, padding = functional.pad(x, (padding,) * 4), 0
    return torch.conv2d(x, weight, None, stride, padding, 1, len(weight)).to(given)


def _by_phase(x: Tensor, weight: Tensor) -> Tensor:
    """A dilation of 2 never mixes even and odd rows or columns. Rows become further images, and columns channels."""
    count, channels, height, width = x.shape
    rows = x.permute(0, 2, 3, 1).reshape(count, height // 2, 2, width // 2, 2 * channels)
    y = _undilated(rows.transpose(1, 2).flatten(0, 1).permute(0, 3, 1, 2), weight.repeat(2, 1, 1, 1))
    rows = y.permute(0, 2, 3, 1).reshape(count, 2, height // 2, width, channels)
    return rows.transpose(1, 2).flatten(1, 2).permute(0, 3, 1, 2)


class Depthwise(nn.Conv2d):
    """Without a bias, and padded to keep the size of the image, up to the stride."""

    def __init__(self, channels: int, size: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(channels, channels, size, stride, dilation * (size // 2), dilation, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        (stride, _), (dilation, _) = self.stride, self.dilation
        has_detour = dilation in (1, stride) or (dilation, stride, x.shape[2] % 2, x.shape[3] % 2) == (2, 1, 0, 0)
        if not (self.training and x.is_cpu and has_detour) or torch.compiler.is_compiling():
            return super().forward(x)
        x = x.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else x
        with torch.autocast("cpu", enabled=False):
            if dilation == 1:
                return _undilated(x, self.weight, stride)
            if stride == 1:
                return _by_phase(x, self.weight)
            # Sliced with the channels last, so that the gradient has them last too.
            return _undilated(x.movedim(1, -1)[:, ::stride, ::stride].contiguous().movedim(-1, 1), self.weight)
