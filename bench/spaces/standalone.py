"""One architecture's own network, in the form that the trainer takes."""

import torch
from torch import Tensor, nn

from bench.spaces.modular import ModularSupernet
from bench.spaces.space import Architecture, Shape, Space
from methods.contract import Route


class Standalone(ModularSupernet):
    """It keeps running BN statistics. An `auxiliary` head trains with it, and is no part of what `extract` gives."""

    def __init__(
        self, space: Space, shape: Shape, seed: int, *, architecture: Architecture, auxiliary: bool = False
    ) -> None:
        super().__init__(space, shape, seed, lambda _, size: space.network(architecture, size))
        self.head: nn.Module | None = None
        self.tapped: list[nn.Module] = []
        """The module that the head reads. In a list, so that it is not registered twice."""
        if auxiliary:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed + 1)
                *self.tapped, self.head = space.auxiliary_head(self.network, shape)
        self.auxiliary_logits: Tensor | None = None
        """Of the latest training pass."""
        self.mark_as_built()

    def _share_weights(self) -> None:
        self.operations = {}

    def logits(self, images: Tensor, route: Route, chosen: Architecture | None) -> Tensor:
        if not (self.training and (head := self.head)):
            return super().logits(images, route, chosen)
        seen: list[Tensor] = []
        with self.tapped[0].register_forward_hook(lambda module, inputs, output: seen.append(head(output))):
            logits = super().logits(images, route, chosen)
        self.auxiliary_logits = seen[0].to(logits.dtype)
        return logits
