"""What the data folder holds, and filling it ahead of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.data.images import identify_images
from bench.data.official import OFFICIAL, fetched_layout, held_archive, held_layout
from bench.spaces.registry import BUILT_IN, DEFAULT, load_space
from bench.spaces.table import Table
from methods.errors import UserError, suggest

TABLE = "table"
TABLES = {TABLE if name == DEFAULT else name: name for name in BUILT_IN}
"""The space of each item that is a table."""
ITEMS = ("digits", *OFFICIAL, *TABLES)


@dataclass(frozen=True)
class Holding:
    state: str
    """`ready`, `packed` (an archive that first use unpacks), `missing` or `corrupt`."""
    detail: str
    digest: str | None = None


def fetch(items: Sequence[str]) -> dict[str, Holding]:
    """Download, unpack and check each item."""
    for item in items:
        if item not in ITEMS:
            raise UserError(f"'{item}' cannot be fetched. {suggest(item, ITEMS)}")
    return {item: _load(item) for item in items}


def status() -> dict[str, Holding]:
    """Check everything that is there, and neither download nor write."""
    holdings = {}
    for item in ITEMS:
        try:
            holdings[item] = _absence(item) or _load(item)
        except UserError as error:
            holdings[item] = Holding("corrupt", str(error))
    return holdings


def architecture_count(table: Table) -> int:
    return int(np.isfinite(np.stack(list(table.test.values()))).any(axis=0).sum())


def _load(item: str) -> Holding:
    if item in TABLES:
        space = load_space(TABLES[item])
        table = space.table(space.datasets[0])
        return Holding("ready", table.name, table.digest)
    images = identify_images(item)
    counts = " / ".join(f"{len(split):,}" for split in (images.train, images.valid, images.test) if split)
    return Holding("ready", f"{counts} images for training / validation / test", images.digest)


def _absence(item: str) -> Holding | None:
    """Why loading the item would have to download or unpack, if it would."""
    lacking = []
    if item in TABLES:
        lacking = [file.name for file in load_space(TABLES[item]).table_files() if not file.path.is_file()]
    elif source := OFFICIAL.get(item):
        if not held_layout(source):
            if packed := held_archive(source):
                return Holding("packed", f"{packed.archive} is unpacked on first use")
            lacking.append(f"{fetched_layout(source).folder}/")
        if not source.split_lists.path.is_file():
            lacking.append(source.split_lists.name)
    return Holding("missing", f"lacks {', '.join(lacking)}; run `oglbench data fetch {item}`") if lacking else None
