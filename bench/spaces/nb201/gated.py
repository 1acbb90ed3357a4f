"""The supernet's pass with the route as data. No shape or branch depends on the route, so one graph serves them all."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from bench.spaces.nb201 import layers
from bench.spaces.nb201.architecture import CONV1, CONV3, OPERATIONS, Architecture, live
from bench.spaces.nb201.cell import LEAVING, Cell, Gates, Pass, through_gates
from methods.contract import Route

if TYPE_CHECKING:
    from bench.spaces.nb201.supernet import CellSupernet

OFFSET, IS_POINTWISE, COLUMNS = range(len(OPERATIONS), len(OPERATIONS) + 3)
"""An edge's controls are its gates, the constant that is added to it, and whether it takes the 1x1 convolution."""

Fuse = Callable[[Callable[..., Any]], Callable[..., Any]]


def is_single(route: Route, chosen: Architecture | Tensor | None) -> bool:
    """Whether each edge runs one operation."""
    return not isinstance(route, Tensor) or chosen is not None or route.dtype == torch.bool


def controls_of(route: Route, chosen: Architecture | Tensor | None) -> Tensor:
    if not isinstance(route, Tensor):
        return _controls_of_path(live(route))
    if chosen is None:
        return torch.cat([route, torch.zeros_like(route[:, :1]), route[:, CONV1, None].detach()], 1)
    places = torch.as_tensor(chosen).to(route.device, non_blocking=True)
    is_chosen = torch.zeros_like(route).scatter_(1, places[:, None], 1)
    gates = route * is_chosen
    return torch.cat([gates, (route - gates).sum(1, keepdim=True), is_chosen[:, CONV1, None]], 1)


@cache
def _controls_of_path(path: Architecture) -> Tensor:
    return controls_of(nn.functional.one_hot(torch.tensor(path), len(OPERATIONS)).float(), None)


def gated_logits(
    supernet: "CellSupernet", images: Tensor, controls: Tensor, *, single: bool, fuse: Fuse = lambda function: function
) -> Tensor:
    merged = _merged_kernels(supernet, controls, images.dtype) if single else {}

    def through(cell: Cell, x: Tensor) -> Tensor:
        return fuse(_single)(x, controls, merged[cell]) if single else fuse(_mixed)(cell, x, controls)

    run = Pass()
    return supernet.classify(supernet.pooled(supernet.stem(images, run), through, run))


def _mixed(cell: Cell, x: Tensor, controls: Tensor) -> Tensor:
    return cell.mixed(x, Gates(controls[:, :OFFSET]), Pass(), controls[:, OFFSET])


def _single(x: Tensor, controls: Tensor, kernels: Sequence[Tensor]) -> Tensor:
    gates = Gates(controls[:, :OFFSET])
    return through_gates(x, gates, partial(_merged_convolutions, gates, kernels), controls[:, OFFSET])


def _merged_convolutions(gates: Gates, kernels: Sequence[Tensor], source: int, rectified: Tensor) -> list[Tensor]:
    each = Pass().norm(layers.convolve(rectified, kernels[source])).split(rectified.shape[1], 1)
    return [y * (gates.each[at][CONV1] + gates.each[at][CONV3]) for at, y in zip(LEAVING[source], each, strict=True)]


def _merged_kernels(supernet: "CellSupernet", controls: Tensor, dtype: torch.dtype) -> dict[Cell, list[Tensor]]:
    """One kernel for all the edges that leave a node. A 1x1 kernel is the centre of a 3x3 one.

    A GPU's time goes with the number of calls, so this halves the convolutions and the BNs, and prepares a whole stage
    at once.
    """
    edges = [edge for leaving in LEAVING for edge in leaving]
    is_pointwise = torch.stack([controls[edge, IS_POINTWISE] for edge in edges]).bool().view(-1, 1, 1, 1, 1)
    merged: dict[Cell, list[Tensor]] = {}
    for are_cells, blocks in groupby(supernet.blocks, lambda block: isinstance(block, Cell)):
        if are_cells:
            stage: list[Any] = list(blocks)
            small, large = (
                torch.stack([cell.kernels[edge, operation].permute(0, 2, 3, 1) for cell in stage for edge in edges])
                for operation in (CONV1, CONV3)
            )
            small, large = (each.unflatten(0, (len(stage), -1)) for each in (small, large))
            taken = torch.where(is_pointwise, nn.functional.pad(small, (0, 0, 1, 1, 1, 1)), large).to(dtype)
            rows = [len(leaving) * taken.shape[2] for leaving in LEAVING]
            kernels = iter(taken.flatten(0, 2).split(rows * len(stage)))
            merged |= {cell: [next(kernels).permute(0, 3, 1, 2) for _ in LEAVING] for cell in stage}
    return merged
