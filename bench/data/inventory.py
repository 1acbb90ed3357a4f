"""What the data folder holds, and filling it ahead of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.data.images import identify_images
from bench.data.official import OFFICIAL, fetched_layout, held_archive, held_layout
from bench.data.table import EXTRACT, Table, imported_table_path, load_table
from methods.errors import UserError, suggest

TABLE = "table"
ITEMS = ("digits", *OFFICIAL, TABLE)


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
    return int(np.isfinite(list(table.test.values())).any(axis=0).sum())


def _load(item: str) -> Holding:
    if item == TABLE:
        table = load_table("cifar10")
        return Holding("ready", table.name, table.digest)
    images = identify_images(item)
    counts = " / ".join(f"{len(split):,}" for split in (images.train, images.valid, images.test) if split)
    return Holding("ready", f"{counts} images for training / validation / test", images.digest)


def _absence(item: str) -> Holding | None:
    """Why loading the item would have to download or unpack, if it would."""
    lacking = []
    if item == TABLE and not imported_table_path().exists():
        lacking = [file.name for file in EXTRACT.values() if not file.path.is_file()]
    elif source := OFFICIAL.get(item):
        if not held_layout(source):
            if packed := held_archive(source):
                return Holding("packed", f"{packed.archive} is unpacked on first use")
            lacking.append(f"{fetched_layout(source).folder}/")
        if not source.split_lists.path.is_file():
            lacking.append(source.split_lists.name)
    return Holding("missing", f"lacks {', '.join(lacking)}; run `oglbench data fetch {item}`") if lacking else None
