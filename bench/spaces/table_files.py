"""Tables on disk: JSON with one architecture on each line, so that a file is small and its changes can be read."""

import json
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from bench.files import write_text
from bench.spaces.registry import DEFAULT
from bench.spaces.space import Architecture, Shape, Space
from bench.spaces.table import Table
from methods.errors import UserError

FORMAT = 1


def space_tag(space: Space) -> str:
    """A user's space is known by its code too, since an edit would outdate its table."""
    return f"{space.title} {space.source}" if space.source else space.name


def save_table_file(path: Path, space: Space, header: dict[str, Any], rows: Mapping[Architecture, Any]) -> None:
    compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
    lines = ",\n".join(f"{compact(space.format(row))}:{compact(rows[row])}" for row in sorted(rows))
    opening = compact({"format": FORMAT, "space": space_tag(space), **header}).removesuffix("}")
    write_text(path, f'{opening},"rows":{{\n{lines}\n}}}}\n')


def read_table_file(path: Path, space: Space) -> Table:
    remedy = "Name a file written by `oglbench truth` or `oglbench data import`, or make this one again."
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise UserError(f"{path} has table format {document['format']!r}, not {FORMAT}. Upgrade ogl-bench.")
        if (tag := document.get("space", DEFAULT)) != space_tag(space):
            raise UserError(
                f"The table {path} is for the space '{tag}', not for '{space_tag(space)}'. "
                "Name that space as it was, or train a table for this one with `oglbench truth`."
            )
        return _table(document, space)
    except OSError as error:
        raise UserError(f"Cannot read the table {path}: {error.strerror}. {remedy}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged or is not a table ({type(error).__name__}: {error}). {remedy}") from error


def _table(document: dict[str, Any], space: Space) -> Table:
    try:
        rows = {space.read(text): row for text, row in document["rows"].items()}
    except UserError as error:
        raise ValueError(error) from None
    if not rows:
        raise ValueError("it has no rows")
    if document["kind"] == "imported":
        columns = {name: {each: row[name] for each, row in rows.items() if name in row} for name in space.datasets}
        share = "" if len(rows) == space.count else f", {len(rows):,} architectures"
        name = f"{space.title} (imported from {document['source']}{share})"
        return Table.of(name, space, columns, is_nas_bench_201=True)
    means = {row: [fmean(each) for each in zip(*seeds.values(), strict=True)] for row, seeds in rows.items()}
    name = f"{document['data']} ({len(rows):,} architectures trained by oglbench truth)"
    # A user's network may take only the images that it was trained on.
    shape = Shape(**document["shape"]) if space.source else None
    return Table.of(name, space, {document["data"]: means}, shape=shape, trained_on=str(document["images"]))
