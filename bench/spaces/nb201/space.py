"""NAS-Bench-201 as a space, with its own fast supernet."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from bench.fetching.downloads import Published
from bench.spaces.nb201 import architecture as cells
from bench.spaces.nb201 import encodings, tables
from bench.spaces.nb201.architecture import CONV1, CONV3, NONE, POOL, SKIP
from bench.spaces.nb201.drawing import CellDrawing
from bench.spaces.space import Architecture, Choose, Shape, Space
from bench.spaces.table import Table

if TYPE_CHECKING:
    from torch import nn

    from bench.spaces.supernet import Supernet

_COUNTERPARTS = {NONE: SKIP, SKIP: POOL, POOL: SKIP, CONV1: CONV3, CONV3: CONV1}
_expression = cache(cells.expression)


class NasBench201(Space):
    """A cell of six edges with five operations each, repeated in three stages (Dong and Yang 2020)."""

    title = "NAS-Bench-201"
    operations = (cells.OPERATIONS,) * len(cells.EDGES)
    shape = Shape(channels=16, cells=5)
    recipe: ClassVar = {"epochs": 200}
    channels_last = True
    datasets = (*tables.EXTRACT, "digits")
    encodings = encodings.ENCODINGS
    has_flops_row = False
    drawing = CellDrawing()
    all = cells.ALL

    def build(self, choose: Choose, shape: Shape) -> "nn.Module":
        from bench.spaces.nb201.network import build

        return build(choose, shape)

    def supernet(self, shape: Shape, seed: int = 0) -> "Supernet":
        from bench.spaces.nb201.supernet import CellSupernet

        return CellSupernet(self, shape, seed)

    def size(self, architecture: Architecture, shape: Shape) -> int:
        return cells.parameter_count(architecture, shape.channels, shape.cells, shape.classes, shape.image_channels)

    def flops(self, architecture: Architecture, shape: Shape) -> int:
        return cells.flop_count(architecture, shape)

    def canonical(self, architecture: Architecture) -> Architecture:
        return self._simplest[self.computation(architecture)]

    @cached_property
    def _simplest(self) -> dict[str, Architecture]:
        """For each computation, the cell with the fewest edges."""
        ordered = sorted({cells.live(cell) for cell in cells.ALL}, key=lambda cell: (cell.count(NONE), cell))
        return {self.computation(cell): cell for cell in ordered}

    def live(self, architecture: Architecture) -> Architecture:
        return cells.live(architecture)

    def network_key(self, architecture: Architecture) -> str:
        return cells.expression(architecture)

    def computation(self, architecture: Architecture) -> str:
        return _expression(architecture, shared_weights=True)

    def collapsed(self, architecture: Architecture) -> bool:
        return cells.collapsed(architecture)

    def counterpart(self, edge: int, operation: int) -> int:
        return _COUNTERPARTS[operation]

    def sequence(self) -> list[Architecture]:
        return [tuple(map(int, digits)) for digits in ("333133", "323132", "332433", "233113")]

    def format(self, architecture: Architecture) -> str:
        return cells.to_string(architecture)

    def parse(self, text: str) -> Architecture:
        return cells.parse(text)

    def read(self, value: object, encoding: str | None = None) -> Architecture:
        self.check_encoding(encoding)
        return encodings.read_cell(value, encoding)

    def resembles(self, value: object) -> bool:
        return encodings.resembles_cell(value)

    def in_order(self, encoding: str) -> Sequence[Architecture]:
        return encodings.in_order(encoding)

    def table(self, dataset: str) -> Table:
        return tables.own_table(self, dataset)

    def table_files(self) -> Sequence[Published]:
        return () if tables.imported_table_path().exists() else tuple(tables.EXTRACT.values())

    def import_table(self, source: Path, *, ignore_memory: bool = False) -> tuple[Table, Path]:
        from bench.spaces.nb201.importing import import_table

        return import_table(source, self, ignore_memory=ignore_memory), tables.imported_table_path()
