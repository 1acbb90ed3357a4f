"""NAS-Bench-Macro as a space."""

import itertools
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from bench.fetching.downloads import Published, read_published
from bench.spaces.macro import layout
from bench.spaces.space import Architecture, Choose, Shape, Space
from bench.spaces.table import Table

if TYPE_CHECKING:
    from torch import nn

    from bench.spaces.supernet import Supernet

TABLE = Published(
    "https://raw.githubusercontent.com/xiusu/NAS-Bench-Macro/61a2bfc2ca0dce04d0997e6cf498047c27d6acf2/data/"
    "nas-bench-macro_cifar10.json",
    "686dee8363cc21cca8c1f321ad5749454f2d9b9ca5972682e137e539bc522297",
)


class NasBenchMacro(Space):
    """Eight layers, each the identity or one of two inverted residual blocks (Su et al. 2021)."""

    title = "NAS-Bench-Macro"
    operations = (("identity", "mb3_k3", "mb6_k5"),) * sum(layout.STAGES)
    shape = Shape(channels=32)
    recipe: ClassVar = {"epochs": 50, "nesterov": False}
    channels_last = True
    amplifies_rounding = True
    datasets = ("cifar10",)

    def build(self, choose: Choose, shape: Shape) -> "nn.Module":
        from bench.spaces.macro.network import build

        return build(choose, shape)

    def supernet(self, shape: Shape, seed: int = 0) -> "Supernet":
        from bench.spaces.macro.supernet import MacroSupernet

        return MacroSupernet(self, shape, seed)

    def size(self, architecture: Architecture, shape: Shape) -> int:
        return sum(cost.parameters for cost in _costs(architecture, shape))

    def flops(self, architecture: Architecture, shape: Shape) -> int:
        return sum(cost.flops for cost in _costs(architecture, shape))

    def network_key(self, architecture: Architecture) -> str:
        return self.format(self.canonical(architecture))

    def canonical(self, architecture: Architecture) -> Architecture:
        """After a stage's first layer, it does not matter where the identities are."""
        operations, ordered = iter(architecture), []
        for depth in layout.STAGES:
            first, *later = itertools.islice(operations, depth)
            ordered += [first, *sorted(later, key=lambda operation: operation == layout.IDENTITY)]
        return tuple(ordered)

    def collapsed(self, architecture: Architecture) -> bool:
        return all(operation == layout.IDENTITY for operation in architecture)

    def format(self, architecture: Architecture) -> str:
        return "".join(map(str, architecture))

    def parse(self, text: str) -> Architecture:
        digits = "".join(text.split())
        if not (digits.isascii() and digits.isdigit() and self.holds(path := tuple(map(int, digits)))):
            raise self._not_an_architecture(text)
        return path

    def table(self, dataset: str) -> Table:
        rows = json.loads(read_published(TABLE))
        return Table.of(self.title, self, {dataset: {self.parse(key): (None, rows[key]["mean_acc"]) for key in rows}})

    def table_files(self) -> Sequence[Published]:
        return (TABLE,)


def _costs(architecture: Architecture, shape: Shape) -> list[layout.Cost]:
    shared, by_layer = layout.costs(shape)
    return [shared, *(row[operation] for row, operation in zip(by_layer, architecture, strict=True))]
