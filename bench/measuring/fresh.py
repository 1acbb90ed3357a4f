"""Untrained stand-alone networks, for rankers that train nothing."""

from functools import cached_property

import numpy as np
import torch
from torch import nn

from bench.spaces.modular import Choice, ModularSupernet
from bench.spaces.space import Architecture, Shape, Space
from bench.training.batches import Pixels
from bench.training.randomness import derived_seed, stream
from methods.contract import Batch
from methods.ranking import Block, NetworkSettings


class FreshNetworks:
    """All take their weights from one new supernet, so that architectures differ in their choices and not in luck."""

    def __init__(self, space: Space, pixels: Pixels, classes: int, settings: NetworkSettings, seed: int) -> None:
        self.space, self.pixels, self.seed = space, pixels, seed
        height, width = (min(side, settings.size or side) for side in (pixels.height, pixels.width))
        channels, cells = settings.channels or space.shape.channels, settings.cells or space.shape.cells
        self.shape = Shape(channels, cells, classes, pixels.channels, height, width)
        self.batches: dict[tuple[int, int], Batch] = {}

    @cached_property
    def _supernet(self) -> ModularSupernet:
        supernet = ModularSupernet(self.space, self.shape, derived_seed(self.seed, "fresh weights"))
        return supernet.to(self.pixels.labels.device, self.pixels.dtype)

    def build(self, path: Architecture) -> nn.Module:
        return self._supernet.extract(path)

    def blocks(self, network: nn.Module) -> list[Block]:
        top = [name for name, _ in self._supernet.network.named_children()]
        searched = [
            any(isinstance(each, Choice) for each in module.modules()) for module in self._supernet.network.children()
        ]
        blocks = [Block(network.get_submodule(name), flag) for name, flag in zip(top, searched, strict=True)]
        return blocks[searched.index(True) : len(searched) - searched[::-1].index(True)]

    def batch(self, count: int, number: int = 0) -> Batch:
        if (count, number) not in self.batches:
            order = stream(self.seed, "fresh images").permutation(len(self.pixels))
            batch = self.pixels.batch(order[np.arange(count * number, count * (number + 1)) % len(order)])
            images = nn.functional.adaptive_avg_pool2d(batch.images, (self.shape.height, self.shape.width))
            layout = torch.channels_last if self.space.channels_last else torch.contiguous_format
            self.batches[count, number] = batch._replace(images=images.clone(memory_format=layout))
        return self.batches[count, number]

    def size(self, path: Architecture) -> int:
        return self.space.size(path, self.shape)

    def flops(self, path: Architecture) -> int:
        return self.space.flops(path, self.shape)
