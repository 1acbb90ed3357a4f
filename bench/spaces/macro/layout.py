"""The layers of a NAS-Bench-Macro network, and what each choice costs."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from bench.spaces.space import Shape
from methods.errors import UserError

STAGES = (2, 3, 3)
IDENTITY = 0
BLOCKS = {1: (3, 3), 2: (5, 6)}
"""The kernel and expansion of each inverted residual block."""
HEAD_WIDTH = 40
"""In multiples of the stem's."""


class Layer(NamedTuple):
    inputs: int
    outputs: int
    stride: int


class Convolution(NamedTuple):
    """Each is followed by BN."""

    inputs: int
    outputs: int
    size: int = 1
    stride: int = 1
    groups: int = 1


def layers(shape: Shape) -> Iterator[Layer]:
    if shape.cells != 1:
        raise UserError(f"NAS-Bench-Macro has a fixed depth, and network.cells is {shape.cells}. Set it to 1.")
    for stage, depth in enumerate(STAGES):
        width = shape.channels * 2 ** (stage + 1)
        yield Layer(width // 2, width, 2)
        yield from [Layer(width, width, 1)] * (depth - 1)


def stem(shape: Shape) -> Convolution:
    return Convolution(shape.image_channels, shape.channels, 3)


def head(shape: Shape) -> Convolution:
    return Convolution(shape.channels * 2 ** len(STAGES), shape.channels * HEAD_WIDTH)


def convolutions(layer: Layer, operation: int) -> list[Convolution]:
    if operation == IDENTITY:
        return [] if layer.stride == 1 else [Convolution(layer.inputs, layer.outputs, stride=layer.stride)]
    size, expansion = BLOCKS[operation]
    wide = expansion * layer.inputs
    depthwise = Convolution(wide, wide, size, layer.stride, groups=wide)
    return [Convolution(layer.inputs, wide), depthwise, Convolution(wide, layer.outputs)]


class Cost(NamedTuple):
    parameters: int
    flops: int


@cache
def costs(shape: Shape) -> tuple[Cost, list[list[Cost]]]:
    """Of what every network has, and of each operation of each layer."""
    sides, by_layer = (shape.height, shape.width), []
    first = _cost([stem(shape)], sides)
    for layer in layers(shape):
        by_layer.append([_cost(convolutions(layer, operation), sides) for operation in (IDENTITY, *BLOCKS)])
        sides = _strided(sides, layer.stride)
    last, classifier = _cost([head(shape)], sides), head(shape).outputs * shape.classes
    parameters = first.parameters + last.parameters + classifier + shape.classes
    return Cost(parameters, first.flops + last.flops + classifier), by_layer


def _cost(chain: list[Convolution], sides: tuple[int, int]) -> Cost:
    parameters = flops = 0
    for each in chain:
        weights, sides = each.inputs // each.groups * each.outputs * each.size**2, _strided(sides, each.stride)
        parameters += weights + 2 * each.outputs
        flops += weights * sides[0] * sides[1]
    return Cost(parameters, flops)


def _strided(sides: tuple[int, int], stride: int) -> tuple[int, int]:
    return -(-sides[0] // stride), -(-sides[1] // stride)
