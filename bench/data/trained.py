"""Where a table from `oglbench truth` is saved. It never costs a row of an earlier table."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.data.images import Images
from bench.data.table import trained_table_path
from bench.files import digest, set_aside
from bench.spaces.registry import DEFAULT
from bench.spaces.space import Architecture, Shape, Space
from bench.spaces.table_files import save_table_file, space_tag

FILE = "table.json"

Rows = dict[Architecture, dict[int, tuple[float, float]]]
"""Validation and test accuracy by seed."""
Entries = dict[tuple[str, str], tuple[float, ...]]


@dataclass(frozen=True)
class SavedTable:
    file: Path
    message: str


@dataclass(frozen=True)
class TrainedTable:
    space: Space
    shape: Shape
    images: Images
    settings: dict[str, Any]
    rows: Rows

    def save(self, out: Path) -> SavedTable:
        """In `out`, and as the table that runs on these images find, unless the one there has rows that this lacks."""
        file = out / FILE
        if self._replace(file) is None:
            file = file.with_stem(f"{file.stem}-{digest(sorted(self._entries().items()))[:8]}")
            self.write(file)
        standing, option = trained_table_path(self.images, self.space), f"add --set data.table={file}"
        remark = self._replace(standing)
        if self.images.name in self.space.datasets:
            return SavedTable(file, f"Saved {file}. To use it, {option}")
        if remark is None:
            kept = f"Runs on these images keep to {standing}, which has architectures or seeds that this table lacks"
            return SavedTable(file, f"Saved {file}. {kept}. To use this one, {option}")
        return SavedTable(file, f"Saved {file}. Runs on these images now use it.{remark}")

    def write(self, path: Path) -> None:
        """It is tied to the images by their digest."""
        header = {"kind": "trained", "data": self.images.name, "images": self.images.digest}
        rows = {row: dict(sorted(seeds.items())) for row, seeds in self.rows.items() if seeds}
        save_table_file(path, self.space, header | {"shape": self.shape._asdict(), "settings": self.settings}, rows)

    def _replace(self, path: Path) -> str | None:
        """None if the file stays as it is. Otherwise a remark, if it had other values and was set aside."""
        new, remark = self._entries(), ""
        if path.exists():
            old = self._read_entries(path)
            if old is None or not old.keys() <= new.keys():
                return None
            if not old.items() <= new.items():
                remark = f" The earlier table is kept in {path.parent}, marked {set_aside([path], 'replaced')}."
        self.write(path)
        return remark

    def _entries(self) -> Entries:
        text = self.space.format
        return {(text(row), str(seed)): pair for row, seeds in self.rows.items() for seed, pair in seeds.items()}

    def _read_entries(self, path: Path) -> Entries | None:
        """None for a file that is no trained table of this space."""
        try:
            document = json.loads(path.read_bytes())
            if document.get("space", DEFAULT) != space_tag(self.space):
                return None
            return {(row, seed): tuple(pair) for row, seeds in document["rows"].items() for seed, pair in seeds.items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
