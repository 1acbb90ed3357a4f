"""The files of a run folder."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bench.files import set_aside, write_json, write_text
from bench.runs.record import Record

RESULT, SCORES, CURVES, CHECKPOINT, LOCK = "result.json", "scores.csv", "curves.csv", "checkpoint.pt", ".lock"
LOG = "log.txt"


def find_record(folder: Path) -> Record | None:
    """None if there is none that can be read."""
    try:
        return Record.parse((folder / RESULT).read_bytes())
    except (OSError, ValueError):
        return None


def finished_record(folder: Path) -> Record | None:
    record = find_record(folder)
    return record if record is not None and record.finished else None


def write_record(folder: Path, record: Record) -> None:
    write_json(folder / RESULT, record.document())


def clear(folder: Path) -> None:
    """Make the run start anew. Its files stay, under other names."""
    set_aside([folder / name for name in (CHECKPOINT, RESULT, SCORES, CURVES)], "replaced")


def write_scores(folder: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    _write_csv(folder / SCORES, columns, zip(*columns.values(), strict=True))


def write_curves(folder: Path, rows: Iterable[Iterable[Any]]) -> None:
    _write_csv(folder / CURVES, ("step", "metric", "value"), rows)


def read_curves(folder: Path) -> list[tuple[int, str, float]]:
    """A published folder may lack the file. Raises ValueError if it is damaged."""
    try:
        with (folder / CURVES).open(newline="", encoding="utf-8") as file:
            return [(int(step), name, float(value)) for step, name, value in list(csv.reader(file))[1:]]
    except FileNotFoundError:
        return []
    except (ValueError, csv.Error):
        raise ValueError(f"{folder / CURVES} is damaged") from None


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())
