"""What a report says, apart from the format in which it is written. All text in it is plain text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    import matplotlib.figure


class Code(str):
    """Text that is set as it would be typed: a command, a path, a label or a cell."""


Text = Sequence[str]
"""Pieces that are joined as they are. Some may be `Code`."""


@dataclass(frozen=True)
class Heading:
    text: str
    is_minor: bool = False


@dataclass(frozen=True)
class Paragraph:
    text: Text
    is_finding: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Cell:
    """A cell with a `value` is a number, and sorts by it."""

    text: str
    value: float | None = None
    strong: bool = False


@dataclass(frozen=True)
class Table:
    """`references` are rows that stay below the others, set apart from them. `name` is the stem of its file."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    references: Sequence[Sequence[Cell]] = ()
    name: str = "table"

    @property
    def numeric(self) -> list[bool]:
        rows = [*self.rows, *self.references]
        return [any(row[column].value is not None for row in rows) for column in range(len(self.header))]


@dataclass(frozen=True)
class Figure:
    """`name` is the stem of its file, and `size` is in inches. It is drawn only if a format shows it."""

    name: str
    caption: str
    size: tuple[float, float]
    draw: Callable[["matplotlib.figure.Figure"], None]


Block = Heading | Paragraph | Bullets | Table | Figure


@dataclass(frozen=True)
class Document:
    """`data` holds the numbers behind the blocks, unrounded."""

    title: str
    blocks: Sequence[Block]
    data: pd.DataFrame
    summary: Callable[[], Sequence[Block]] = tuple
    """Makes what a terminal shows."""
    bibliography: Callable[[], str] = str
    """Makes the BibTeX for its methods and data."""


def left_out_figure(subject: str, reason: str) -> Paragraph:
    return Paragraph([f"The figure of {subject} is left out: {reason}"])


def section(blocks: Iterable[Block | None], number: int) -> list[Block]:
    """The blocks that exist. Tables and figures of later sections carry its number, so that their files differ."""
    return [
        replace(block, name=f"{block.name}-{number}") if isinstance(block, Figure | Table) and number > 1 else block
        for block in blocks
        if block is not None
    ]
