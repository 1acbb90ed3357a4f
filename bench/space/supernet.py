"""The NAS-Bench-201 network with every operation on every edge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from bench.space import layers
from bench.space.architecture import EDGES, OPERATIONS, Architecture, live, parameter_count
from bench.space.cell import Branches, Cell, Gates, Pass, kernel
from methods.contract import Route, SearchSpace, Watcher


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


class Supernet(nn.Module):
    """Computes in the dtype of its images, whatever that of its weights, up to the pooled features."""

    def __init__(self, channels: int, cells: int, classes: int, image_channels: int = 3, seed: int = 0) -> None:
        super().__init__()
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
        size = partial(parameter_count, channels=channels, cells=cells, classes=classes, image_channels=image_channels)
        self.space = SearchSpace((len(OPERATIONS),) * len(EDGES), size)
        self.run = Pass()
        self.replay: Callable[[Tensor, Route, Architecture | None], Tensor | None] | None = None
        """Gives the logits of the passes that it can do faster, and None for the others."""

    def _initialise(self, generator: torch.Generator) -> None:
        """PyTorch's default for convolutions and linear layers, which the benchmark uses."""
        for weight in self.parameters():
            if weight.dim() > 1 or weight is self.bias:
                bound = (self.classifier if weight is self.bias else weight)[0].numel() ** -0.5
                nn.init.uniform_(weight, -bound, bound, generator)

    def forward(self, images: Tensor, route: Route, chosen: Architecture | None = None) -> Tensor:
        if self.replay and (logits := self.replay(images, route, chosen)) is not None:
            return logits
        return self.classify(self.features(self.stem(images, self.run), route, self.run, chosen))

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
