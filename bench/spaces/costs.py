"""The size and arithmetic of a space's networks, measured once on its modules."""

from collections.abc import Iterable
from functools import cached_property

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from bench.spaces.modular import Choice, ModularSupernet
from bench.spaces.space import Architecture, Shape, Space

_IMAGES = 2
"""BN needs more than one value."""


class Costs:
    def __init__(self, space: Space, shape: Shape) -> None:
        self.space, self.shape = space, shape
        supernet = ModularSupernet(space, shape, 0)
        self.outside = _sizes(_outside_choices(supernet))
        self.inside: list[list[dict[int, int]]] = [[{} for _ in range(count)] for count in space.choices]
        for choice in supernet.modules():
            if isinstance(choice, Choice):
                for sizes, option in zip(self.inside[choice.edge], choice.options, strict=True):
                    sizes |= _sizes(option.parameters())

    def size(self, architecture: Architecture) -> int:
        sizes = dict(self.outside)
        for options, operation in zip(self.inside, architecture, strict=True):
            sizes |= options[operation]
        return sum(sizes.values())

    def flops(self, architecture: Architecture) -> int:
        first, changes = self._flops
        return first + sum(row[operation] for row, operation in zip(changes, architecture, strict=True))

    @cached_property
    def _flops(self) -> tuple[int, list[list[int]]]:
        """Those of the first operations, and what each other one adds. An edge's choice leaves the shapes alone."""
        supernet, shape = ModularSupernet(self.space, self.shape, 0), self.shape
        images, start = torch.zeros(_IMAGES, shape.image_channels, shape.height, shape.width), [0] * len(self.inside)

        def count(edge: int, operation: int) -> int:
            with supernet.evaluating(), FlopCounterMode(display=False) as counter:
                supernet(images, (*start[:edge], operation, *start[edge + 1 :]))
            return counter.get_total_flops() // (2 * _IMAGES)

        first = count(0, 0)
        return first, [
            [0, *(count(edge, at) - first for at in range(1, len(row)))] for edge, row in enumerate(self.inside)
        ]


def _outside_choices(module: nn.Module) -> Iterable[nn.Parameter]:
    if not isinstance(module, Choice):
        yield from module.parameters(recurse=False)
        for child in module.children():
            yield from _outside_choices(child)


def _sizes(weights: Iterable[nn.Parameter]) -> dict[int, int]:
    """By identity, so that a weight which is used twice counts once."""
    return {id(weight): weight.numel() for weight in weights}
