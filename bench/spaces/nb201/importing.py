"""Turning the official NAS-Bench-201 and NATS-Bench files into a small table, once."""

import bz2
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import IO, Any

import psutil
from rich.progress import Progress

from bench.fetching.downloads import ARCHIVE_ERRORS
from bench.fetching.folder import writing_to_data_folder
from bench.fetching.pickles import load_plain_data, load_saved_by_torch
from bench.fetching.progress import byte_progress
from bench.spaces.nb201 import architecture
from bench.spaces.nb201.architecture import Architecture
from bench.spaces.nb201.tables import imported_table_path
from bench.spaces.space import Space
from bench.spaces.table import Table
from bench.spaces.table_files import read_table_file, save_table_file
from methods.errors import UserError

PTH_MEMORY_FACTOR = 7
"""Memory needed for each byte of a .pth, as measured on official records."""
_COLUMNS = {
    "cifar10": (("cifar10-valid", "x-valid"), ("cifar10", "ori-test")),
    "cifar100": (("cifar100", "x-valid"), ("cifar100", "x-test")),
    "imagenet16": (("ImageNet16-120", "x-valid"), ("ImageNet16-120", "x-test")),
}
"""Where a record keeps validation and test accuracy: its name for the training run, and for the images."""
_RECORD_NAME = re.compile(r"\d{6}\.pickle\.pbz2")
_EXPECTED = "Give NAS-Bench-201-v1_1-096897.pth, or NATS-tss-v1_0-3ffb9-simple as a .tar or a folder."
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, AssertionError)

Row = tuple[Architecture, dict[str, tuple[float, float]]]


def import_table(source: Path, space: Space, *, ignore_memory: bool = False) -> Table:
    """Convert an official file. The result replaces the downloaded extract, and any earlier import."""
    if not source.exists():
        raise UserError(f"{source} does not exist. {_EXPECTED}")
    with writing_to_data_folder():
        pass  # a folder that cannot be made should fail now, not after the conversion
    with byte_progress() as progress:
        if source.suffix.lower() == ".pth":
            _announce_memory(source, progress, ignore_memory)
            rows = dict(_pth_rows(source, progress))
        else:
            rows = dict(_nats_rows(source, progress))
    if not rows:
        raise UserError(f"{source} holds no architecture records. {_EXPECTED}")
    with writing_to_data_folder():
        save_table_file(imported_table_path(), space, {"kind": "imported", "source": source.resolve().name}, rows)
    return read_table_file(imported_table_path(), space)


def _row(record: dict[str, Any], mean_accuracy: Callable[[dict[str, Any], str, str], float]) -> Row:
    accuracies = {
        name: (float(mean_accuracy(record, *valid)), float(mean_accuracy(record, *test)))
        for name, (valid, test) in _COLUMNS.items()
    }
    if not all(0 <= accuracy <= 100 for pair in accuracies.values() for accuracy in pair):
        raise ValueError(f"the accuracies of {record['arch_str']} are not percentages")
    return architecture.parse(record["arch_str"]), accuracies


def _nats_rows(source: Path, progress: Progress) -> Iterator[Row]:
    """One record at a time, so that memory stays flat."""
    try:
        for name, file in _folder_records(source, progress) if source.is_dir() else _tar_records(source, progress):
            try:
                with bz2.open(file) as stream:
                    yield _row(load_plain_data(stream)["200"], _nats_mean)
            except _MALFORMED as error:
                raise _unusable(f"{name} in {source}", error) from error
    except (OSError, *ARCHIVE_ERRORS) as error:
        raise _unusable(str(source), error) from error


def _folder_records(folder: Path, progress: Progress) -> Iterator[tuple[str, IO[bytes]]]:
    sizes = {path: path.stat().st_size for path in sorted(folder.rglob("*")) if _RECORD_NAME.fullmatch(path.name)}
    task = progress.add_task(f"Importing {folder.name}", total=sum(sizes.values()))
    for path, size in sizes.items():
        with path.open("rb") as file:
            yield path.name, file
        progress.advance(task, size)


def _tar_records(archive: Path, progress: Progress) -> Iterator[tuple[str, IO[bytes]]]:
    with (
        progress.open(archive, "rb", description=f"Importing {archive.name}") as stream,
        tarfile.open(fileobj=stream, mode="r|*") as tar,
    ):
        for member in tar:
            name = member.name.rpartition("/")[2]
            if member.isfile() and _RECORD_NAME.fullmatch(name) and (file := tar.extractfile(member)):
                yield name, file


def _nats_mean(record: dict[str, Any], run: str, images: str) -> float:
    trials = [record["all_results"][run, seed] for seed in record["dataset_seed"][run]]
    return fmean(trial["eval_acc1es"][f"{images}@{trial['epochs'] - 1}"] for trial in trials)


def _announce_memory(source: Path, progress: Progress, ignore_memory: bool) -> None:
    needed, available = PTH_MEMORY_FACTOR * source.stat().st_size, psutil.virtual_memory().available
    need = f"Reading {source.name} needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB are free."
    if needed > available and not ignore_memory:
        raise UserError(
            f"{need} Import the NATS-Bench archive instead, which needs under 1 GB, or import on a larger machine "
            f"and copy {imported_table_path().name} here. --ignore-memory tries anyway."
        )
    progress.console.print(need, markup=False, highlight=False, soft_wrap=True)


def _pth_rows(source: Path, progress: Progress) -> Iterator[Row]:
    from nas_201_api import ArchResults

    def mean_accuracy(record: dict[str, Any], run: str, images: str) -> float:
        # Record by record, since NASBench201API would copy them all.
        return ArchResults.create_from_state_dict(record).get_metrics(run, images, is_random=False)["accuracy"]

    try:
        with progress.open(source, "rb", description=f"Importing {source.name}") as stream:
            document = load_saved_by_torch(stream)
        for records in document["arch2infos"].values():
            yield _row(records["full"], mean_accuracy)
    except (OSError, zipfile.BadZipFile, *ARCHIVE_ERRORS, *_MALFORMED) as error:
        raise _unusable(str(source), error) from error


def _unusable(name: str, error: Exception) -> UserError:
    cause = f"it lacks the entry {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
    return UserError(f"{name} is damaged, incomplete or of another kind ({cause}). Download it again. {_EXPECTED}")
