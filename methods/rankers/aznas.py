"""AZ-NAS: expressivity, progressivity, trainability and FLOPs."""

import math
from itertools import pairwise
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker
from methods.settings import Range, setting

_LAST = (math.nan,) * 4


class AZNASSettings(NetworkSettings):
    images: int = setting(64, "images of noise", ge=2, le=4096, tune=Range(8, 64, log=True), miniature=4)


class AZNAS(Ranker):
    """Ranks by the blocks' feature entropy, its least rise, the blocks' gain on gradients, and FLOPs, together."""

    paper = "Lee and Ham 2024"
    Settings = AZNASSettings

    def score(self, path: Path) -> tuple[float, ...]:
        network, like = self.networks.build(path).requires_grad_(False), self.networks.batch(1).images
        generator = torch.Generator().manual_seed(int(self.rng.integers(2**62)))
        for weight in network.parameters():
            if weight.dim() > 1:
                weight.copy_(nn.init.kaiming_normal_(torch.empty(weight.shape, dtype=like.dtype), generator=generator))
        blocks, entropies, gains, identities = self.networks.blocks(network), list[float](), [], []

        def enter(block: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            """Of several inputs, the last is taken for the output of the block before."""
            if not entropies:
                entropies.append(_entropy(inputs[-1]))
            return *inputs[:-1], inputs[-1].detach().requires_grad_()

        def leave(block: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            if output is inputs[-1]:
                identities.append(block)
            else:
                entropies.append(_entropy(output.detach()))
                gains.append(_gain(inputs[-1], output, generator))
            return output.detach()

        for module, _ in blocks:
            module.register_forward_pre_hook(enter)
            module.register_forward_hook(leave)
        noise = torch.randn(self.settings.images, *like.shape[1:], generator=generator, dtype=like.dtype)
        network(
            noise.to(like.device, memory_format=torch.channels_last if like.stride(1) == 1 else torch.contiguous_format)
        )
        if all(module in identities for module, is_searched in blocks if is_searched) or not all(gains):
            return _LAST
        progress = min(later - earlier for earlier, later in pairwise(entropies))
        return sum(entropies), progress, fmean(2 - gain - 1 / gain for gain in gains), self.networks.flops(path)


def _rows(features: Tensor) -> Tensor:
    """One for each image and position."""
    return features.permute(0, 2, 3, 1).flatten(0, 2)


def _entropy(features: Tensor) -> float:
    rows = _rows(features)
    rows = rows - rows.mean(0)
    if not (covariance := (rows.T @ rows).double()).isfinite().all():
        return math.nan
    spectrum = torch.linalg.eigvalsh(covariance).clamp(min=0)
    return torch.special.entr(spectrum / spectrum.sum()).sum().item()


def _gain(x: Tensor, output: Tensor, generator: torch.Generator) -> float:
    """The largest singular value of the block's Jacobian at one position, estimated from random signs."""
    if not output.requires_grad:
        return 0.0
    count, channels, height, width = output.shape
    bits = torch.randint(2, (count, height, width, channels), generator=generator, dtype=torch.int8)
    signs = (2 * bits - 1).to(output).permute(0, 3, 1, 2)
    (back,) = torch.autograd.grad(output, x, signs)
    if (stride := -(-x.shape[2] // height)) > 1:
        back = nn.functional.pad(back, (0, stride * width - x.shape[3], 0, stride * height - x.shape[2]))
        back = nn.functional.pixel_unshuffle(back, stride)
    estimate = (_rows(back).T @ _rows(signs)).double() / (count * height * width)
    return torch.linalg.matrix_norm(estimate, 2).item() if estimate.isfinite().all() else 0.0
