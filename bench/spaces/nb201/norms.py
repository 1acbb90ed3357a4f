"""Batch normalisation: by one batch's statistics, by those of several stacked batches, or by recalibrated ones."""

from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional

from bench.spaces.nb201 import layers, onednn

EPSILON = 1e-5
_ROW = 128
"""PyTorch's CPU kernels vectorise over channels, so narrow layers are viewed as rows of this many values."""


class Norm(Protocol):
    def __call__(self, x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor: ...


def batch_norm(x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
    """Normalise by the batch's own statistics."""
    if onednn.suits(x):
        return onednn.affine(x, *_coefficients(*_moments(x), scale, shift))
    pixels = _pixels_in_a_row(x)
    if torch.is_grad_enabled() or not x.is_cpu or pixels < 4:
        return torch.batch_norm(x, scale, shift, None, None, True, 0.0, EPSILON, True)
    image = x.permute(0, 2, 3, 1)
    variance, mean, scale, shift = (
        None if each is None else torch.cat([each] * pixels) for each in (*_moments(x), scale, shift)
    )
    rows = functional.batch_norm(image.reshape(-1, pixels * x.shape[1]), mean, variance, scale, shift, eps=EPSILON)
    return rows.view(image.shape).permute(0, 3, 1, 2)


def add_normalised(total: Tensor, x: Tensor, norm: Norm) -> Tensor:
    """`total + norm(x)`, where `total` may be overwritten."""
    if norm is batch_norm and onednn.suits(x):
        return onednn.affine(x, *_coefficients(*_moments(x)), onto=total)
    return layers.add(total, norm(x), spare=True)


def _pixels_in_a_row(x: Tensor) -> int:
    pixels = max(_ROW // x.shape[1], 1)
    return 1 if x.numel() % (pixels * x.shape[1]) else pixels


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's variance and mean."""
    channels, pixels = x.shape[1], _pixels_in_a_row(x)
    rows = x.permute(0, 2, 3, 1).reshape(-1, pixels * channels)
    # Running statistics in float32 make the kernel return float32 for bfloat16 rows.
    unused = rows.new_zeros(rows.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))
    means, variances = torch.batch_norm_update_stats(rows, unused, unused, 0.0)
    between, mean = torch.var_mean(means.view(pixels, channels), 0, correction=0)
    return variances.view(pixels, channels).mean(0).add_(between), mean


def _coefficients(
    variance: Tensor, mean: Tensor, scale: Tensor | None = None, shift: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Normalising as one product and one sum."""
    factor = (variance + EPSILON).rsqrt()
    if scale is not None:
        factor = factor * scale
    return factor, -mean * factor if shift is None else shift - mean * factor


def stacked_norm(x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None, *, batches: int) -> Tensor:
    """For equal batches that follow one another in x: each is normalised by its own statistics."""
    image = x.permute(0, 2, 3, 1)
    rows = image.reshape(batches, -1, x.shape[1]).to(torch.promote_types(x.dtype, torch.float32))
    factor, offset = _coefficients(*torch.var_mean(rows, 1, correction=0, keepdim=True), scale, shift)
    return torch.addcmul(offset, rows, factor).to(x.dtype).view(image.shape).permute(0, 3, 1, 2)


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
