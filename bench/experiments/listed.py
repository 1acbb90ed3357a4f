"""A file that lists the architectures to score."""

from pathlib import Path

from bench.spaces.space import Architecture, EncodingNeededError, Space
from bench.spaces.subsets import shuffled
from bench.spaces.table import Table
from methods.errors import UserError

_HEADERS = ("arch", "architecture", "architectures", "cell", "cells")


def read_listed(path: Path, space: Space, option: str, others: str = "") -> list[Architecture]:
    """Each once, in the harness's own order, so that the file's order changes nothing.

    The `option` named the file, and takes those `others` too.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise UserError(
            f"{option} '{path}' cannot be read: {error.strerror}. "
            f"Give {others}a file with one architecture on each line."
        ) from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8, with one architecture on each line.") from None
    cells = set()
    for number, line in enumerate(lines, start=1):
        if (text := line.partition("#")[0].strip(" \t\"',;")) and text.lower() not in _HEADERS:
            try:
                cells.add(space.read(text))
            except EncodingNeededError:
                raise UserError(
                    f"{path}, line {number}: {text[:80]} could mean several cells. Write its string."
                ) from None
            except UserError as error:
                raise UserError(f"{path}, line {number}: {error}") from None
    if len(cells) < 2:
        raise UserError(f"A ranking needs at least two architectures, and {path} lists {len(cells)}.")
    return shuffled(space, cells)


def require_scorable(listed: list[Architecture], split: str, dataset: str, table: Table | None) -> None:
    if table is None:
        return
    if split == "tuning" and (outside := [cell for cell in listed if not table.is_for_tuning(cell)]):
        raise UserError(
            f"{len(outside):,} of the {len(listed):,} listed architectures are outside the tuning fifth, such as "
            f"{table.space.format(outside[0])}. Leave them out, or change evaluation.split."
        )
    known = set(table.known(dataset))
    if lacking := [cell for cell in listed if cell not in known]:
        raise UserError(
            f"The table lacks {len(lacking):,} of the {len(listed):,} listed architectures, such as "
            f"{table.space.format(lacking[0])}. Leave them out, or choose another data.table."
        )
