"""GitHub's Markdown, padded and lightly escaped so that it also reads well in a terminal."""

import re
from collections.abc import Iterable

from bench.reports.document import Block, Bullets, Cell, Code, Document, Figure, Heading, Paragraph, Table, Text

IMAGE_SUFFIX = "png"

# An underscore between two letters or digits never starts emphasis, so it can stay as it is.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def render(document: Document) -> str:
    return f"# {_escape(document.title)}\n\n{render_blocks(document.blocks)}"


def render_blocks(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"{'###' if block.is_minor else '##'} {_escape(block.text)}"
        case Paragraph():
            return _text(block.text)
        case Bullets():
            return "\n".join(f"- {_text(item)}" for item in block.items)
        case Table():
            return f"{_escape(block.caption)}\n\n{_grid(block)}"
        case Figure():
            return f"![{_escape(block.caption)}]({block.name}.{IMAGE_SUFFIX})"


def _grid(table: Table) -> str:
    lines = [[_escape(title) for title in table.header]]
    lines += [[_cell(cell) for cell in row] for row in table.rows]
    lines += [[f"*{_cell(row[0])}*", *map(_cell, row[1:])] for row in table.references]
    columns = []
    for texts, numeric in zip(zip(*lines, strict=True), table.numeric, strict=True):
        width = max(3, *map(len, texts))
        title, *cells = (text.rjust(width) if numeric else text.ljust(width) for text in texts)
        columns.append([title, "-" * (width - 1) + (":" if numeric else "-"), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _cell(cell: Cell) -> str:
    return f"**{_escape(cell.text)}**" if cell.strong else _escape(cell.text)


def _text(text: Text) -> str:
    return "".join(_code(piece) if isinstance(piece, Code) else _escape(piece) for piece in text)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{_one_line(text)}{padding}{fence}"


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)
