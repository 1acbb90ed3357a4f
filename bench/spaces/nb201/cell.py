"""One searchable cell, run along a path or through a matrix of gates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bench.spaces.nb201 import layers, norms
from bench.spaces.nb201.architecture import EDGES, KERNELS, NONE, OUTPUT_NODE, POOL, SKIP, Architecture, live
from methods.contract import Watcher

LEAVING = [[edge for edge, (source, _) in enumerate(EDGES) if source == node] for node in range(OUTPUT_NODE)]
"""The edges that leave each node."""


@dataclass
class Pass:
    """How one forward pass normalises, and who is told of its convolutions."""

    norm: norms.Norm = norms.batch_norm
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
        # For each node and convolution, a column with the gates of the edges that leave the node.
        self.leaving = [
            {operation: torch.stack([self.each[edge][operation] for edge in edges])[:, None] for operation in KERNELS}
            for edges in LEAVING
        ]

    @cached_property
    def totals(self) -> tuple[Tensor, ...]:
        return self.matrix.sum(1).unbind()


Branches = dict[tuple[int, int], tuple[Architecture, Tensor]]
"""For one input of a cell: the latest output of each (edge, operation), and the choices upstream that gave it."""


class _Node(NamedTuple):
    value: Tensor
    spare: bool = False
    """Whether nothing else reads the value, so that it may be overwritten."""

    def plus(self, other: "_Node") -> "_Node":
        if other.spare and not self.spare and not torch.is_grad_enabled():
            return other.plus(self)
        return _Node(layers.add(self.value, other.value, spare=self.spare), spare=True)


class _Source:
    """A finished node. Its ReLU and its pool are computed once, for all the operations that read it."""

    def __init__(self, node: _Node, readers: Sequence[int]) -> None:
        self.node, self.readers = node, readers

    @cached_property
    def rectified(self) -> Tensor:
        return layers.relu(self.node.value, spare=self.node.spare and all(each in KERNELS for each in self.readers))

    @cached_property
    def pooled(self) -> _Node:
        return _Node(layers.pool(self.node.value), spare=self.readers.count(POOL) == 1)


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

    def along(self, x: Tensor, path: Architecture, run: Pass, known: Branches | None = None) -> Tensor:
        """The live edges of a connected path. Branches that are `known` are reused, and the others join them."""
        nodes = {0: _Node(x)}
        for origin, upstream, edges in _schedule(path):
            source = _Source(nodes[origin], [path[edge] for edge in edges])
            for edge in edges:
                operation, target = path[edge], EDGES[edge][1]
                choice, total = (edge, operation), nodes.get(target)
                if known is not None and operation != SKIP:
                    if choice not in known or known[choice][0] != upstream:
                        known[choice] = upstream, self._branch(source, choice, run).value
                    branch = _Node(known[choice][1])
                elif operation in KERNELS and total and total.spare:
                    convolved = run.convolve(source.rectified, self.kernels[choice])
                    nodes[target] = _Node(norms.add_normalised(total.value, convolved, run.norm), spare=True)
                    continue
                else:
                    branch = self._branch(source, choice, run)
                nodes[target] = total.plus(branch) if total else branch
        return nodes[OUTPUT_NODE].value

    def sampled(self, x: Tensor, path: Architecture, gates: Gates, run: Pass) -> Tensor:
        """GDAS's cell: the path's operation on every edge, scaled by its gate, plus the edge's other gates."""
        nodes = {0: x}
        for origin, edges in enumerate(LEAVING):
            source = _Source(_Node(nodes[origin]), [path[edge] for edge in edges])
            for edge in edges:
                gate, target = gates.each[edge][path[edge]], EDGES[edge][1]
                y = self._branch(source, (edge, path[edge]), run).value * gate + (gates.totals[edge] - gate)
                nodes[target] = nodes[target] + y if target in nodes else y
        return nodes[OUTPUT_NODE]

    def mixed(self, x: Tensor, gates: Gates, run: Pass, offsets: Tensor | None = None) -> Tensor:
        """Every operation scaled by its gate, plus each edge's offset. No shape or branch depends on their values."""
        return through_gates(x, gates, partial(self._all_convolutions, gates, run), offsets)

    def _all_convolutions(self, gates: Gates, run: Pass, source: int, rectified: Tensor) -> Sequence[Tensor]:
        """Those that leave a node are one call for each kernel size, with the gates as BN's scale."""
        channels, branches = rectified.shape[1], []
        for operation in KERNELS:
            weights = [self.kernels[edge, operation] for edge in LEAVING[source]]
            for weight in weights:
                run.tell(weight, rectified)
            scale = gates.leaving[source][operation].expand(-1, channels).flatten().contiguous()
            branches.append(run.norm(layers.convolve(rectified, torch.cat([*weights])), scale))
        return torch.add(*branches).split(channels, 1)

    def _branch(self, source: _Source, choice: tuple[int, int], run: Pass) -> _Node:
        _, operation = choice
        if operation == NONE:
            return _Node(torch.zeros_like(source.node.value))
        if operation == SKIP:
            return _Node(source.node.value)
        if operation == POOL:
            return source.pooled
        return _Node(run.norm(run.convolve(source.rectified, self.kernels[choice])), spare=True)


def through_gates(
    x: Tensor, gates: Gates, convolutions: Callable[[int, Tensor], Sequence[Tensor]], offsets: Tensor | None
) -> Tensor:
    """`convolutions` is given a node and its ReLU. It returns the gated convolutions of each edge that leaves it."""
    nodes = {0: x}
    for source, edges in enumerate(LEAVING):
        node = nodes[source]
        rectified, pooled = layers.relu(node), layers.pool(node)
        for edge, convolved in zip(edges, convolutions(source, rectified), strict=True):
            target = EDGES[edge][1]
            y = node * gates.each[edge][SKIP] + pooled * gates.each[edge][POOL] + convolved
            if offsets is not None:
                y = y + offsets[edge]
            nodes[target] = nodes[target] + y if target in nodes else y
    return nodes[OUTPUT_NODE]


@cache
def _schedule(path: Architecture) -> list[tuple[int, Architecture, list[int]]]:
    """For each node with live edges: the choices that decide its value, and those edges."""
    running = live(path)
    return [
        (source, running[: sum(target <= source for _, target in EDGES)], leaving)
        for source, edges in enumerate(LEAVING)
        if (leaving := [edge for edge in edges if running[edge] != NONE])
    ]
