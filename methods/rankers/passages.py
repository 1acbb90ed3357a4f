"""Noise through a network with Kaiming weights, and random signs back through each of its blocks alone."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from methods.contract import Path
from methods.ranking import Networks


class Passage(NamedTuple):
    """One block's input and output, and the gradient `back` that the `signs` at its output give at its input."""

    x: Tensor
    output: Tensor
    signs: Tensor
    back: Tensor
    is_searched: bool


def rows(features: Tensor) -> Tensor:
    """One for each image and position."""
    return features.permute(0, 2, 3, 1).flatten(0, 2)


def watch_passages(
    networks: Networks, path: Path, images: int, rng: np.random.Generator, watch: Callable[[Passage], None]
) -> None:
    """`watch` is shown each block that is not the identity, in their order."""
    network, like = networks.build(path), networks.batch(1).images
    generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
    for weight in network.parameters():
        weight.requires_grad_(False)
        if weight.dim() > 1:
            weight.copy_(nn.init.kaiming_normal_(torch.empty(weight.shape, dtype=like.dtype), generator=generator))

    def enter(block: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Of several inputs, the last is taken for the output of the block before."""
        return *inputs[:-1], inputs[-1].detach().requires_grad_()

    def leave(is_searched: bool, block: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        if output is not (x := inputs[-1]):
            bits = torch.randint(2, output.permute(0, 2, 3, 1).shape, generator=generator, dtype=torch.int8)
            signs = (2 * bits - 1).to(output).permute(0, 3, 1, 2)
            (back,) = torch.autograd.grad(output, x, signs) if output.requires_grad else (torch.zeros_like(x),)
            watch(Passage(x.detach(), output.detach(), signs, back, is_searched))
        return output.detach()

    for module, is_searched in networks.blocks(network):
        module.register_forward_pre_hook(enter)
        module.register_forward_hook(partial(leave, is_searched))
    noise = torch.randn(images, *like.shape[1:], generator=generator, dtype=like.dtype)
    layout = torch.channels_last if like.stride(1) == 1 else torch.contiguous_format
    network(noise.to(like.device, memory_format=layout))
