"""NAS-Bench-201 cells: their strings, live edges, sizes and equivalence."""

import itertools
import re
from functools import cache

from bench.spaces.space import Architecture, Shape
from methods.errors import UserError, suggest

OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
NONE, SKIP, CONV1, CONV3, POOL = range(len(OPERATIONS))
KERNELS = {CONV1: 1, CONV3: 3}
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
OUTPUT_NODE = 3

ALL: tuple[Architecture, ...] = tuple(itertools.product(range(len(OPERATIONS)), repeat=len(EDGES)))
"""Every architecture. Positions here index arrays in memory; files hold strings only."""

_TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
_PATTERN = re.compile(r"(\w+)".join(map(re.escape, _TEMPLATE.split("{}"))))
_OPERATION_NUMBERS = {name: number for number, name in enumerate(OPERATIONS)}


def to_string(architecture: Architecture) -> str:
    return _TEMPLATE.format(*(OPERATIONS[operation] for operation in architecture))


def parse(text: str) -> Architecture:
    """Read the benchmark's string form, in any letter case and with any spaces."""
    match = _PATTERN.fullmatch("".join(text.lower().split()))
    if match is None:
        example = to_string((CONV3, CONV3, CONV3, SKIP, CONV3, CONV1))
        raise UserError(f"{text[:200]!r} is not an architecture string. Write one like '{example}'.")
    try:
        return tuple(_OPERATION_NUMBERS[name] for name in match.groups())
    except KeyError as error:
        name = error.args[0]
        raise UserError(f"{text!r} has the unknown operation '{name}'. {suggest(name, OPERATIONS)}") from None


@cache
def live(architecture: Architecture) -> Architecture:
    """The same cell with `none` on every edge that lies on no path from input to output."""
    used = [edge for edge, operation in zip(EDGES, architecture, strict=True) if operation != NONE]
    fed, heard = {0}, {OUTPUT_NODE}
    for source, target in used:
        if source in fed:
            fed.add(target)
    for source, target in reversed(used):
        if target in heard:
            heard.add(source)
    return tuple(
        operation if source in fed and target in heard else NONE
        for (source, target), operation in zip(EDGES, architecture, strict=True)
    )


def collapsed(architecture: Architecture) -> bool:
    """Whether no live edge holds a convolution."""
    return not any(operation in KERNELS for operation in live(architecture))


def parameter_count(
    architecture: Architecture, channels: int = 16, cells: int = 5, classes: int = 10, image_channels: int = 3
) -> int:
    """The size of the stand-alone network, dead edges included. The defaults are the benchmark's on CIFAR-10."""
    widths = (channels, 2 * channels, 4 * channels)
    stem = (9 * image_channels + 2) * channels
    reductions = sum(14 * width * width + 4 * width for width in widths[1:])
    head = 2 * widths[-1] + (widths[-1] + 1) * classes
    kernels = [KERNELS[operation] for operation in architecture if operation in KERNELS]
    edges = sum((kernel * width) ** 2 + 2 * width for kernel in kernels for width in widths)
    return stem + reductions + head + cells * edges


def flop_count(architecture: Architecture, shape: Shape) -> int:
    """Dead edges included. Each stage has four times the weights of the last, on a quarter of the positions."""
    positions, channels = shape.height * shape.width, shape.channels
    taps = sum(KERNELS[operation] ** 2 for operation in architecture if operation in KERNELS)
    in_stages = (2 * 14 + 3 * shape.cells * taps) * channels**2
    return (9 * shape.image_channels * channels + in_stages) * positions + 4 * channels * shape.classes


def expression(architecture: Architecture, *, shared_weights: bool = False) -> str:
    """What a cell computes. Equivalent cells have the same expression.

    With `shared_weights` a convolution also carries its edge, since isomorphic cells use different supernet weights.
    """
    terms: list[list[str]] = [["x"], [], [], []]
    for edge, ((source, target), operation) in enumerate(zip(EDGES, live(architecture), strict=True)):
        if operation == SKIP:
            terms[target] += terms[source]
        elif operation != NONE:
            weights = f"@{edge}" if shared_weights and operation in KERNELS else ""
            terms[target].append(f"{OPERATIONS[operation]}{weights}({'+'.join(sorted(terms[source]))})")
    return "+".join(sorted(terms[OUTPUT_NODE]))
