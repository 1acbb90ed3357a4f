"""Where a table from `oglbench truth` is saved. It never costs a row of an earlier table."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.data.images import NAMES, Images
from bench.data.table import save_trained_table, trained_table_path
from bench.files import digest, set_aside
from bench.space.architecture import Architecture, to_string

FILE = "table.json"

Rows = dict[Architecture, dict[int, tuple[float, float]]]
"""Validation and test accuracy by seed."""


@dataclass(frozen=True)
class SavedTable:
    file: Path
    message: str


def save_table(out: Path, images: Images, settings: dict[str, Any], rows: Rows) -> SavedTable:
    """In `out`, and as the table that runs on these images find, unless the one there has rows that this one lacks."""
    file = out / FILE
    if _replace(file, images, settings, rows) is None:
        file = file.with_stem(f"{file.stem}-{digest(sorted(_entries(rows).items()))[:8]}")
        save_trained_table(file, images, settings, rows)
    standing, option = trained_table_path(images), f"add --set data.table={file}"
    remark = _replace(standing, images, settings, rows)
    if images.name in NAMES:
        return SavedTable(file, f"Saved {file}. To use it, {option}")
    if remark is None:
        kept = f"Runs on these images keep to {standing}, which has architectures or seeds that this table lacks"
        return SavedTable(file, f"Saved {file}. {kept}. To use this one, {option}")
    return SavedTable(file, f"Saved {file}. Runs on these images now use it.{remark}")


def _replace(path: Path, images: Images, settings: dict[str, Any], rows: Rows) -> str | None:
    """None if the file stays as it is. Otherwise a remark, if it had other values and was set aside."""
    new, remark = _entries(rows), ""
    if path.exists():
        old = _read_entries(path)
        if old is None or not old.keys() <= new.keys():
            return None
        if not old.items() <= new.items():
            remark = f" The earlier table is kept in {path.parent}, marked {set_aside([path], 'replaced')}."
    save_trained_table(path, images, settings, rows)
    return remark


def _entries(rows: Rows) -> dict[tuple[str, str], tuple[float, ...]]:
    return {(to_string(cell), str(seed)): pair for cell, seeds in rows.items() for seed, pair in seeds.items()}


def _read_entries(path: Path) -> dict[tuple[str, str], tuple[float, ...]] | None:
    """None for a file that is no trained table."""
    try:
        rows = json.loads(path.read_bytes())["rows"]
        return {(cell, seed): tuple(pair) for cell, seeds in rows.items() for seed, pair in seeds.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
