"""Scoring many cells at once: they share the stem and the first cell's branches."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from bench.devices.hardware import compile_for_each_shape
from bench.spaces.nb201.cell import Branches, Pass
from bench.spaces.nb201.norms import Norm, Recalibration, batch_norm, stacked_norm
from bench.spaces.space import Architecture
from bench.spaces.supernet import Evaluator, Outputs

if TYPE_CHECKING:
    from bench.spaces.nb201.supernet import CellSupernet

STACK_BYTES = 160 * 2**20
"""The most in an activation of stacked batches: in bf16, that of all the images that `full` scores.

It does not follow the free memory, since another size of stack rounds differently.
"""


class SharingEvaluator(Evaluator):
    supernet: "CellSupernet"

    def __init__(
        self,
        supernet: "CellSupernet",
        batches: Sequence[Tensor],
        calibration: Tensor | None,
        *,
        stacked: bool,
        compiled: bool,
    ) -> None:
        super().__init__(supernet, batches, calibration)
        self.inputs: list[tuple[Tensor, Norm]] = [(images, batch_norm) for images in batches]
        self.shares_branches = not stacked
        """The first cell's branches would triple the memory of a stack, and save a GPU little."""
        if stacked:
            self.inputs = list(_stacks(batches, supernet.shape.channels, compiled))

    def __call__(self, block: Sequence[Architecture], pulse: Callable[[], None]) -> list[Outputs]:
        if self.supernet.is_altered():
            return super().__call__(block, pulse)
        with torch.inference_mode():
            by_batch = []
            # The block sees one batch after another, so that only that batch's activations are kept.
            for features in self._by_batch(block):
                by_batch.append(features)
                pulse()
            return [Outputs(each, self.supernet.classify(each)) for each in map(torch.cat, zip(*by_batch, strict=True))]

    def _by_batch(self, block: Sequence[Architecture]) -> Iterator[list[Tensor]]:
        if self.calibration is None:
            return (self._shared(block, images, Pass(norm)) for images, norm in self.inputs)
        norms = [Recalibration() for _ in range(1 + len(block))]
        self._recalibrated(block, self.calibration, norms)
        return (self._recalibrated(block, images, norms) for images, _ in self.inputs)

    def _shared(self, block: Sequence[Architecture], images: Tensor, run: Pass) -> list[Tensor]:
        stem, known = self.supernet.stem(images, run), Branches() if self.shares_branches else None
        return [self.supernet.features(stem, cell, run, known=known) for cell in block]

    def _recalibrated(self, block: Sequence[Architecture], images: Tensor, norms: list[Recalibration]) -> list[Tensor]:
        """`norms` are the stem's and then each architecture's. They keep the statistics of the first images."""
        first, *runs = (Pass(norm.rewound()) for norm in norms)
        stem = self.supernet.stem(images, first)
        return [self.supernet.features(stem, cell, run) for cell, run in zip(block, runs, strict=True)]


def _stacks(batches: Sequence[Tensor], channels: int, compiled: bool) -> Iterator[tuple[Tensor, Norm]]:
    """Batches of one size, joined: a GPU waits for its next kernel unless each does much work."""
    norm = compile_for_each_shape(stacked_norm) if compiled else stacked_norm
    for _, alike in groupby(batches, len):
        equal = list(alike)
        most = max(1, STACK_BYTES // (channels * equal[0][:, 0].nbytes))
        size = math.ceil(len(equal) / math.ceil(len(equal) / most))
        for start in range(0, len(equal), size):
            stack = equal[start : start + size]
            yield torch.cat(stack), partial(norm, batches=len(stack))
