"""The NAS-Bench-201 network with every operation on every edge."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from bench.spaces.nb201 import layers
from bench.spaces.nb201.architecture import Architecture, live
from bench.spaces.nb201.cell import Branches, Cell, Gates, Pass, kernel
from bench.spaces.nb201.evaluation import SharingEvaluator
from bench.spaces.nb201.norms import Recalibration
from bench.spaces.nb201.replay import Replay
from bench.spaces.space import Shape, Space
from bench.spaces.supernet import Evaluator, Supernet
from methods.contract import Route, Watcher


class ConvNorm(nn.Module):
    """A 3x3 convolution and an affine BN."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.weight = kernel(inputs, outputs, 3)
        self.scale = nn.Parameter(torch.ones(outputs))
        self.shift = nn.Parameter(torch.zeros(outputs))
        self.stride = stride

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        return run.norm(run.convolve(x, self.weight, self.stride), self.scale, self.shift)


class Reduction(nn.Module):
    """The residual block that halves the image and doubles the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = ConvNorm(channels, 2 * channels, stride=2)
        self.second = ConvNorm(2 * channels, 2 * channels)
        self.shortcut = kernel(channels, 2 * channels, 1)

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        if run.watchers:
            run.tell(self.shortcut, nn.functional.avg_pool2d(x, 2))
        y = self.second(layers.relu(self.first(layers.relu(x), run), spare=True), run)
        return layers.add(y, layers.halve(x, self.shortcut), spare=True)


class CellSupernet(Supernet):
    """Computes in the dtype of its images, whatever that of its weights, up to the pooled features."""

    def __init__(self, space: Space, shape: Shape, seed: int) -> None:
        super().__init__(space, shape)
        channels, cells, classes, image_channels, *_ = shape
        widths = (channels, 2 * channels, 4 * channels)
        self.stem = ConvNorm(image_channels, channels)
        self.blocks = nn.ModuleList()
        for width in widths:
            self.blocks.extend(Cell(width) for _ in range(cells))
            if width != widths[-1]:
                self.blocks.append(Reduction(width))
        self.scale = nn.Parameter(torch.ones(widths[-1]))
        self.shift = nn.Parameter(torch.zeros(widths[-1]))
        self.classifier = nn.Parameter(torch.empty(classes, widths[-1]))
        self.bias = nn.Parameter(torch.empty(classes))
        self._initialise(torch.Generator().manual_seed(seed))

        searched = [block for block in self.blocks if isinstance(block, Cell)]
        self.operations = {choice: [cell.kernels[choice] for cell in searched] for choice in searched[0].kernels}
        self.run = Pass()
        self.mark_as_built()

    def _initialise(self, generator: torch.Generator) -> None:
        """PyTorch's default for convolutions and linear layers, which the benchmark uses."""
        for weight in self.parameters():
            if weight.dim() > 1 or weight is self.bias:
                bound = (self.classifier if weight is self.bias else weight)[0].numel() ** -0.5
                nn.init.uniform_(weight, -bound, bound, generator)

    def logits(self, images: Tensor, route: Route, chosen: Architecture | None) -> Tensor:
        if isinstance(self.run.norm, Recalibration):
            self.run.norm.rewound()
        features = self.features(self.stem(images, self.run), route, self.run, chosen)
        if self.seen_features is not None:
            self.seen_features.append(features)
        return self.classify(features)

    def features(
        self, x: Tensor, route: Route, run: Pass, chosen: Architecture | None = None, known: Branches | None = None
    ) -> Tensor:
        """The pooled features, from the stem's output. Paths on the same x can share what is `known` of one cell."""
        if isinstance(route, Tensor):
            gates = Gates(route.to(self.scale, non_blocking=route.is_cpu))
            if chosen is None:
                return self.pooled(x, partial(Cell.mixed, gates=gates, run=run), run)
            return self.pooled(x, partial(Cell.sampled, path=chosen, gates=gates, run=run), run)
        if not any(live(route)):
            # The last cell gives zeros, which the last BN turns into its shift.
            return self.shift.relu().expand(len(x), -1)
        first = self.blocks[0]
        return self.pooled(x, lambda cell, y: cell.along(y, route, run, known=known if cell is first else None), run)

    def pooled(self, x: Tensor, through: Callable[[Cell, Tensor], Tensor], run: Pass) -> Tensor:
        """The features of a network whose cells are run by `through`."""
        for block in self.blocks:
            x = through(block, x) if isinstance(block, Cell) else block(x, run)
        x = layers.relu(run.norm(x, self.scale, self.shift), spare=True)
        # Averaged in memory order, so that the gradient comes back channels-last.
        return x.permute(0, 2, 3, 1).mean((1, 2), dtype=self.scale.dtype)

    def classify(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.classifier, self.bias)

    @contextmanager
    def watched(self, watcher: Watcher) -> Iterator[None]:
        self.run.watchers.append(watcher)
        try:
            yield
        finally:
            self.run.watchers.remove(watcher)

    @contextmanager
    def calibrated(self, images: Tensor, architecture: Architecture) -> Iterator[None]:
        before, self.run.norm = self.run.norm, Recalibration()
        try:
            self(images, architecture)
            yield
        finally:
            self.run.norm = before

    def speed_up(self, *, compiled: bool, recording: Callable[[], AbstractContextManager[Any]]) -> None:
        self.replay = Replay(self, compiled=compiled, recording=recording)

    def evaluator(
        self, batches: Sequence[Tensor], calibration: Tensor | None, *, stacked: bool, compiled: bool
    ) -> Evaluator:
        return SharingEvaluator(self, batches, calibration, stacked=stacked, compiled=compiled)

    @torch.no_grad()
    def extract(self, architecture: Architecture) -> nn.Module:
        weights: list[Tensor] = [*self.stem.parameters()]
        for block in self.blocks:
            if isinstance(block, Reduction):
                weights += [*block.first.parameters(), *block.second.parameters(), block.shortcut]
                continue
            for choice in enumerate(architecture):
                if (weight := cast(Cell, block).kernels.get(choice)) is not None:
                    # A supernet's cells have no affine BN.
                    weights += [weight, weight.new_ones(len(weight)), weight.new_zeros(len(weight))]
        weights += [self.scale, self.shift, self.classifier, self.bias]
        with torch.random.fork_rng(devices=[]):
            network = self.space.network(architecture, self.shape).to(self.bias)
        for target, source in zip(network.parameters(), weights, strict=True):
            target.copy_(source)
        return network
