"""One searchable cell, run along a path or through a matrix of gates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import torch
from torch import Tensor, nn

from bench.space import layers
from bench.space.architecture import EDGES, KERNELS, NONE, OUTPUT_NODE, POOL, SKIP, Architecture, live
from methods.contract import Watcher

_LEAVING = [[edge for edge, (source, _) in enumerate(EDGES) if source == node] for node in range(OUTPUT_NODE)]


@dataclass
class Pass:
    """How one forward pass normalises, and who is told of its convolutions."""

    norm: Callable[..., Tensor] = layers.batch_norm
    watchers: list[Watcher] = field(default_factory=list)

    def tell(self, weight: nn.Parameter, x: Tensor, stride: int = 1) -> None:
        for watcher in self.watchers:
            watcher(weight, x.detach(), stride)

    def convolve(self, x: Tensor, weight: nn.Parameter, stride: int = 1) -> Tensor:
        self.tell(weight, x, stride)
        return layers.convolve(x, weight, stride)


class Gates:
    """A gate matrix, taken apart once for all cells: each lookup in a tensor costs a pass of its own backwards."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix
        self.each = [row.unbind() for row in matrix.unbind()]

    @cached_property
    def totals(self) -> tuple[Tensor, ...]:
        return self.matrix.sum(1).unbind()

    @cached_property
    def leaving(self) -> list[dict[int, Tensor]]:
        """For each node and convolution, a column with the gates of the edges that leave the node."""
        return [
            {operation: torch.stack([self.each[edge][operation] for edge in edges])[:, None] for operation in KERNELS}
            for edges in _LEAVING
        ]


def kernel(inputs: int, outputs: int, size: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(outputs, inputs, size, size, memory_format=torch.channels_last))


class Cell(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.kernels = {
            (edge, operation): kernel(channels, channels, size)
            for edge in range(len(EDGES))
            for operation, size in KERNELS.items()
        }
        for (edge, operation), weight in self.kernels.items():
            self.register_parameter(f"edge{edge}_conv{KERNELS[operation]}", weight)

    def along(self, x: Tensor, path: Architecture, run: Pass, gates: Gates | None = None) -> Tensor:
        """The chosen operations alone. Without gates, dead edges are skipped and the path must be connected.

        With gates this is GDAS's cell: each edge is scaled by its own gate, and its other gates are added to it.
        """
        nodes = {0: x}
        for source, edges in _schedule(path, gates is None):
            rectified = pooled = None
            for edge, operation, target in edges:
                if operation == NONE:
                    y = torch.zeros_like(x)
                elif operation == SKIP:
                    y = nodes[source]
                elif operation == POOL:
                    y = pooled = layers.pool(nodes[source]) if pooled is None else pooled
                else:
                    rectified = layers.relu(nodes[source]) if rectified is None else rectified
                    y = run.norm(run.convolve(rectified, self.kernels[edge, operation]))
                if gates is not None:
                    gate = gates.each[edge][operation]
                    y = y * gate + (gates.totals[edge] - gate)
                nodes[target] = nodes[target] + y if target in nodes else y
        return nodes[OUTPUT_NODE]

    def mixed(self, x: Tensor, gates: Gates, run: Pass) -> Tensor:
        """Every operation, scaled by its gate. No shape or branch depends on the gates' values."""
        channels = x.shape[1]
        nodes = {0: x}
        for source, edges in enumerate(_LEAVING):
            node = nodes[source]
            rectified, pooled = layers.relu(node), layers.pool(node)
            # The convolutions that leave a node are one call for each kernel size, with the gates as BN's scale.
            branches = []
            for operation in KERNELS:
                weights = [self.kernels[edge, operation] for edge in edges]
                for weight in weights:
                    run.tell(weight, rectified)
                scale = gates.leaving[source][operation].expand(-1, channels).flatten().contiguous()
                branches.append(run.norm(layers.convolve(rectified, torch.cat([*weights])), scale))
            for edge, convolved in zip(edges, torch.add(*branches).split(channels, 1), strict=True):
                target = EDGES[edge][1]
                y = node * gates.each[edge][SKIP] + pooled * gates.each[edge][POOL] + convolved
                nodes[target] = nodes[target] + y if target in nodes else y
        return nodes[OUTPUT_NODE]


@cache
def _schedule(path: Architecture, live_only: bool) -> list[tuple[int, list[tuple[int, int, int]]]]:
    """For each node, the (edge, operation, target) that leave it."""
    return [
        (source, [(edge, path[edge], EDGES[edge][1]) for edge in edges if not live_only or live(path)[edge] != NONE])
        for source, edges in enumerate(_LEAVING)
    ]
