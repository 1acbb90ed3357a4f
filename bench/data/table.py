"""Ground truth: the accuracy of each architecture when it is trained alone."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from bench.data.downloads import Published, fetch_all, read_published
from bench.data.folder import data_folder
from bench.data.images import Images, identify_images
from bench.data.official import OFFICIAL
from bench.files import write_text
from bench.space import architecture
from bench.space.architecture import Architecture
from bench.space.encodings import positions_of_strings, read_cell
from methods.errors import UserError

FORMAT = 1
DIGITS_TABLE = Path(__file__).with_name("digits_table.json")
EXTRACT_NAME = "NAS-Bench-201 (downloaded extract)"
_GENIUS = "https://raw.githubusercontent.com/mingkai-zheng/GENIUS/97361d30b2da337edd0c8e1ed71b7c88b4a85d38/benchmark/"
EXTRACT = {
    "cifar10": Published(
        _GENIUS + "nasbench201_cifar10.json", "7c5d7d890a285deb41556f95e904fab854f8fcfd65da7eb39410fdedd87215ec"
    ),
    "cifar100": Published(
        _GENIUS + "nasbench201_cifar100.json", "6b21a0e98864e0aff288fc54bb5105907441bfd63bb063ad3d279edcbf926da5"
    ),
    "imagenet16": Published(
        _GENIUS + "nasbench201_imagenet.json", "a29f63ca37b72cfa9a8e4ce6bad5d678c6039c9929c8060b7d32187f537d560f"
    ),
}

Accuracies = Mapping[str, Sequence[float]]
"""Validation and test accuracy on one data set, by architecture string."""


@dataclass(frozen=True, eq=False)
class Table:
    """Accuracies in percent by data set name and `architecture.index`, NaN where an architecture is lacking."""

    name: str
    digest: str
    is_nas_bench_201: bool
    valid: dict[str, np.ndarray]
    test: dict[str, np.ndarray]


def find_table(images: Images, choice: str = "auto") -> Table | None:
    """The table for these images. `choice` is `auto`, `none` or the path of a table file."""
    return _find(images.name, choice, images)


def load_table(data_name: str, choice: str = "auto") -> Table:
    """As `find_table`, but the table must exist, and NAS-Bench-201 is read without its images."""
    images = None if data_name in OFFICIAL else identify_images(data_name)
    table = _find(images.name if images else data_name, choice, images)
    if table is None and choice == "none":
        raise UserError("This needs ground truth, but the table is set to 'none'. Choose 'auto' or a table file.")
    if table is None:
        raise UserError(f"There is no table for {data_name} yet. Train one with `oglbench truth`.")
    return table


def query(
    arch: object, data_name: str = "cifar10", choice: str = "auto", encoding: str | None = None
) -> dict[str, dict[str, float]]:
    """The validation and test accuracy of one architecture, on each data set for which the table has it."""
    cell = read_cell(arch, encoding)
    position = architecture.index(cell)
    table = load_table(data_name, choice)
    found = {
        name: {"valid": float(table.valid[name][position]), "test": float(table.test[name][position])}
        for name in table.test
        if not math.isnan(table.test[name][position])
    }
    if not found:
        text = architecture.to_string(cell)
        raise UserError(f"The table '{table.name}' lacks {text}. Ask for another architecture, or use another table.")
    return found


def imported_table_path() -> Path:
    return data_folder() / "nas-bench-201-imported.json"


def trained_table_path(images: Images) -> Path:
    return data_folder() / "tables" / f"{images.name}-{images.digest}.json"


def save_trained_table(
    path: Path, images: Images, settings: dict[str, Any], rows: dict[Architecture, dict[int, tuple[float, float]]]
) -> None:
    """Save each architecture's validation and test accuracy by seed, tied to the images by their digest."""
    header = {"kind": "trained", "data": images.name, "images": images.digest, "settings": settings}
    _save(path, header, {cell: dict(sorted(seeds.items())) for cell, seeds in rows.items() if seeds})


def save_imported_table(path: Path, source: str, rows: dict[Architecture, dict[str, tuple[float, float]]]) -> None:
    """Save each architecture's mean validation and test accuracy by data set."""
    _save(path, {"kind": "imported", "source": source}, rows)


def read_table_file(path: Path) -> tuple[Table, str | None]:
    """A saved table, and the digest of the images on which it was trained (None for NAS-Bench-201)."""
    remedy = "Name a file written by `oglbench truth` or `oglbench data import`, or make this one again."
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise UserError(f"{path} has table format {document['format']!r}, not {FORMAT}. Upgrade ogl-bench.")
        rows = document["rows"]
        if not rows:
            raise ValueError("it has no rows")
        if document["kind"] == "imported":
            columns = {name: {cell: row[name] for cell, row in rows.items() if name in row} for name in OFFICIAL}
            share = "" if len(rows) == len(architecture.ALL) else f", {len(rows):,} architectures"
            return _build(f"NAS-Bench-201 (imported from {document['source']}{share})", True, columns), None
        means = {cell: [fmean(each) for each in zip(*seeds.values(), strict=True)] for cell, seeds in rows.items()}
        name = f"{document['data']} ({len(rows):,} architectures trained by oglbench truth)"
        return _build(name, False, {document["data"]: means}), str(document["images"])
    except OSError as error:
        raise UserError(f"Cannot read the table {path}: {error.strerror}. {remedy}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged or is not a table ({type(error).__name__}: {error}). {remedy}") from error


def _find(name: str, choice: str, images: Images | None) -> Table | None:
    if choice == "none":
        return None
    if choice != "auto":
        path = Path(choice).expanduser()
    elif images is None or name in OFFICIAL:
        path = imported_table_path()
        if not path.exists():
            return _read_extract()
    else:
        path = DIGITS_TABLE if name == "digits" else trained_table_path(images)
        if not path.exists():
            return None
    table, trained_on = read_table_file(path)
    remedy = "Set the table to 'auto', or train one for these images with `oglbench truth`."
    if name not in table.test:
        raise UserError(f"The table {path} is for {', '.join(table.test)}, not for {name}. {remedy}")
    if trained_on is not None and trained_on != (found := (images or identify_images(name)).digest):
        raise UserError(f"The table {path} was trained on other images (digest {trained_on}, not {found}). {remedy}")
    return table


def _read_extract() -> Table:
    fetch_all(EXTRACT.values())
    columns = {
        name: {
            cell: (row["val_acc_200"], row["test_acc_200"]) for cell, row in json.loads(read_published(file)).items()
        }
        for name, file in EXTRACT.items()
    }
    return _build(EXTRACT_NAME, True, columns)


def _build(name: str, is_nas_bench_201: bool, columns: Mapping[str, Accuracies]) -> Table:
    valid, test, positions, state = {}, {}, positions_of_strings(), hashlib.sha256()
    for data_name, rows in columns.items():
        if not rows:
            continue
        pairs = np.array(list(rows.values()), dtype=np.float64)
        if pairs.shape != (len(rows), 2) or not ((pairs >= 0) & (pairs <= 100)).all():
            raise ValueError("accuracies must be pairs of percentages")
        both = np.full((2, len(positions)), np.nan, dtype="<f8")
        both[:, [positions[cell] for cell in rows]] = pairs.T
        valid[data_name], test[data_name] = both
        state.update(data_name.encode() + both.tobytes())
    return Table(name, state.hexdigest()[:16], is_nas_bench_201, valid, test)


def _save(path: Path, header: dict[str, Any], rows: Mapping[Architecture, Any]) -> None:
    """JSON with one architecture on each line, so that the file is small and its changes can be read."""
    compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
    lines = ",\n".join(f'"{architecture.to_string(cell)}":{compact(rows[cell])}' for cell in sorted(rows))
    opening = compact({"format": FORMAT, **header}).removesuffix("}")
    write_text(path, f'{opening},"rows":{{\n{lines}\n}}}}\n')
