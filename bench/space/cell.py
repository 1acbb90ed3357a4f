"""One searchable cell, run along a path or through a matrix of gates."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import torch
from torch import Tensor, nn

from bench.space import layers, norms
from bench.space.architecture import EDGES, KERNELS, NONE, OUTPUT_NODE, POOL, SKIP, Architecture, live
from methods.contract import Watcher

_LEAVING = [[edge for edge, (source, _) in enumerate(EDGES) if source == node] for node in range(OUTPUT_NODE)]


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
            for edges in _LEAVING
        ]

    @cached_property
    def totals(self) -> tuple[Tensor, ...]:
        return self.matrix.sum(1).unbind()


Branches = dict[tuple[int, int], tuple[Architecture, Tensor]]
"""For one input of a cell: the latest output of each (edge, operation), and the choices upstream that gave it."""


class _Node:
    """A sum of inputs. Once that is a tensor of its own, further inputs are added in place."""

    def __init__(self, value: Tensor, *, spare: bool) -> None:
        self.value, self.spare = value, spare

    def add(self, y: Tensor, *, spare: bool) -> None:
        if spare and not self.spare and not torch.is_grad_enabled():
            self.value, self.spare, y = y, True, self.value
        self.value, self.spare = layers.add(self.value, y, spare=self.spare), True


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

    def along(
        self, x: Tensor, path: Architecture, run: Pass, gates: Gates | None = None, known: Branches | None = None
    ) -> Tensor:
        """The chosen operations alone. Without gates, dead edges are skipped and the path must be connected.

        With gates this is GDAS's cell: each edge is scaled by its own gate, and its other gates are added to it.
        """
        nodes = {0: _Node(x, spare=False)}
        for source, upstream, edges in _schedule(path, gates is None):
            node, rectified, pooled = nodes[source], None, None
            for edge, operation, target in edges:
                spare = False
                if known and (latest := known.get((edge, operation))) and latest[0] == upstream:
                    y = latest[1]
                elif operation == NONE:
                    y = torch.zeros_like(x)
                elif operation == SKIP:
                    y = node.value
                elif operation == POOL:
                    y = pooled = layers.pool(node.value) if pooled is None else pooled
                    spare = sum(other == POOL for _, other, _ in edges) == 1
                else:
                    if rectified is None:
                        alone = node.spare and all(other in KERNELS for _, other, _ in edges)
                        rectified = layers.relu(node.value, spare=alone)
                    y = run.convolve(rectified, self.kernels[edge, operation])
                    if gates is None and known is None and target in nodes and nodes[target].spare:
                        nodes[target].value = norms.add_normalised(nodes[target].value, y, run.norm)
                        continue
                    y, spare = run.norm(y), True
                if known is not None and operation != SKIP:
                    known[edge, operation], spare = (upstream, y), False
                if gates is not None:
                    gate = gates.each[edge][operation]
                    y = y * gate + (gates.totals[edge] - gate)
                if target in nodes:
                    nodes[target].add(y, spare=spare)
                else:
                    nodes[target] = _Node(y, spare=spare)
        return nodes[OUTPUT_NODE].value

    def mixed(self, x: Tensor, gates: Gates, run: Pass, offsets: Tensor | None = None) -> Tensor:
        """Every operation scaled by its gate, plus each edge's offset. No shape or branch depends on their values."""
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
                if offsets is not None:
                    y = y + offsets[edge]
                nodes[target] = nodes[target] + y if target in nodes else y
        return nodes[OUTPUT_NODE]


@cache
def _schedule(path: Architecture, live_only: bool) -> list[tuple[int, Architecture, list[tuple[int, int, int]]]]:
    """For each node that has any: the choices that decide its value, and the (edge, operation, target) that leave."""
    running = live(path) if live_only else path
    return [
        (source, running[: sum(target <= source for _, target in EDGES)], leaving)
        for source, edges in enumerate(_LEAVING)
        if (leaving := [(at, path[at], EDGES[at][1]) for at in edges if not live_only or running[at] != NONE])
    ]
