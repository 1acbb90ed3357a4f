"""The DARTS network in ordinary modules, as it is searched and as it is retrained."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from bench.spaces.darts import layout
from bench.spaces.darts.genotype import AVG_POOL, INPUTS, MAX_POOL, NONE, OPERATIONS, SKIP, states_of
from bench.spaces.depthwise import Depthwise
from bench.spaces.drop_path import DropPath
from bench.spaces.pointwise import pointwise
from bench.spaces.pooling import MeanPool
from bench.spaces.reuse import Reused
from bench.spaces.space import Choose, Shape
from methods.errors import UserError


class Zero(nn.Module):
    def forward(self, x: Tensor) -> int:
        """A number, which a cell can leave out of its sum."""
        return 0


class ReusedReLU(Reused, nn.ReLU):
    pass


class ReusedMaxPool(Reused, nn.MaxPool2d):
    pass


class ReusedMeanPool(Reused, MeanPool):
    pass


def _joined(parts: list[Tensor]) -> Tensor:
    """`cat` gives each part a slice as its gradient, on which the CPU's BN takes up to 14 times as long."""
    for part in parts:
        is_eager = part.is_cpu and part.requires_grad and not torch.compiler.is_compiling()
        if is_eager and part.is_contiguous(memory_format=torch.channels_last):
            part.register_hook(lambda slope: slope.contiguous(memory_format=torch.channels_last))
    return torch.cat(parts, 1)


class FactorisedReduction(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, affine: bool) -> None:
        super().__init__()
        self.relu = ReusedReLU()
        self.even = pointwise(inputs, outputs // 2, 2)
        self.odd = pointwise(inputs, outputs - outputs // 2, 2)
        self.norm = nn.BatchNorm2d(outputs, affine=affine)

    def forward(self, x: Tensor) -> Tensor:
        x = self.relu(x)
        # Unlike a slice, a negative padding keeps the gradient channels-last.
        return self.norm(_joined([self.even(x), self.odd(nn.functional.pad(x, (-1, 0, -1, 0)))]))


def _projection(inputs: int, outputs: int, *, affine: bool) -> nn.Module:
    return nn.Sequential(ReusedReLU(), pointwise(inputs, outputs), nn.BatchNorm2d(outputs, affine=affine))


def _operation(operation: int, width: int, stride: int, *, search: bool) -> nn.Module:
    if operation == NONE:
        return Zero()
    layers: list[nn.Module] = []
    if operation == SKIP:
        if stride == 1:
            return nn.Identity()
        layers = [FactorisedReduction(width, width, affine=not search)]
    elif operation in (MAX_POOL, AVG_POOL):
        layers = [ReusedMaxPool(3, stride, 1) if operation == MAX_POOL else ReusedMeanPool(stride)]
        layers += [nn.BatchNorm2d(width, affine=False)] if search else []
    else:
        size, dilation, repeats = layout.SEPARABLE[operation]
        for again in range(repeats):
            depthwise = Depthwise(width, size, 1 if again else stride, dilation)
            norm = nn.BatchNorm2d(width, affine=not search)
            layers += [nn.ReLU(inplace=True) if again else ReusedReLU(), depthwise, pointwise(width, width), norm]
    return nn.Sequential(*layers, *([] if search else [DropPath()]))


@dataclass
class _Options(Sequence[nn.Module]):
    """An edge's operations, each built when it is asked for. A stand-alone network asks for one."""

    width: int
    stride: int
    search: bool

    def __len__(self) -> int:
        return len(OPERATIONS)

    def __getitem__(self, operation: Any) -> Any:
        return _operation(range(len(self))[operation], self.width, self.stride, search=self.search)


class Cell(nn.Module):
    def __init__(self, plan: layout.CellPlan, choose: Choose, *, search: bool) -> None:
        super().__init__()
        self.plan = plan
        bring_older = FactorisedReduction if plan.follows_reduction else _projection
        self.older = bring_older(plan.older, plan.width, affine=not search)
        self.newer = _projection(plan.newer, plan.width, affine=not search)
        self.states = nn.ModuleList(
            nn.ModuleList(
                choose(edge, _Options(plan.width, plan.stride(source), search)) for source, edge in enumerate(state)
            )
            for state in states_of(plan.reduces)
        )

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        states = [self.older(older), self.newer(newer)]
        for edges in self.states.children():
            terms = (edge(state) for edge, state in zip(edges.children(), states, strict=True))
            tensors = [term for term in terms if isinstance(term, Tensor)]
            if not any(term.dim() for term in tensors):
                # GDAS may draw `none` on all of them.
                stride = self.plan.stride(0)
                tensors.append(torch.zeros_like(states[0][:, :, ::stride, ::stride]))
            states.append(reduce(operator.add, tensors))
        return _joined(states[INPUTS:])


class Network(nn.Module):
    def __init__(self, choose: Choose, shape: Shape, *, search: bool = False) -> None:
        """In a `search`, only the stem's BN is affine, and BN follows each pool, so that gates alone set the scales."""
        super().__init__()
        plans = list(layout.cells(shape))
        convolution = nn.Conv2d(shape.image_channels, plans[0].newer, 3, padding=1, bias=False)
        self.stem = nn.Sequential(convolution, nn.BatchNorm2d(plans[0].newer))
        for place, plan in enumerate(plans):
            self.add_module(f"cell{place}", Cell(plan, choose, search=search))
        self.classifier = nn.Linear(plans[-1].outputs, shape.classes)

    def cells(self) -> list[Cell]:
        return [module for module in self.children() if isinstance(module, Cell)]

    def forward(self, images: Tensor) -> Tensor:
        older = newer = self.stem(images)
        for cell in self.cells():
            older, newer = newer, cell(older, newer)
        return self.classifier(nn.functional.adaptive_avg_pool2d(newer, 1).flatten(1))


def auxiliary_head(network: Network, shape: Shape) -> tuple[nn.Module, nn.Module]:
    """The second reduction cell, and the classifier that reads it."""
    cell = [each for each in network.cells() if each.plan.reduces][-1]
    sides = shape.height // 4, shape.width // 4
    if min(sides) < 2:
        raise UserError("The auxiliary head needs images of at least 8 x 8. Set train.auxiliary=0.")
    # Two overlapping windows each way: on CIFAR, 5x5 with a stride of 3.
    down, across = (max(3 * side // 8, 1) for side in sides)
    return cell, nn.Sequential(
        nn.ReLU(),
        nn.AvgPool2d((sides[0] - down, sides[1] - across), (down, across)),
        pointwise(cell.plan.outputs, 128),
        nn.BatchNorm2d(128),
        nn.ReLU(inplace=True),
        nn.Conv2d(128, 768, 2, bias=False),
        nn.BatchNorm2d(768),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(768, shape.classes),
    )
