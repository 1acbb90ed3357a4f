"""The files of a run folder."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.experiments.spec import RunSpec
from bench.files import write_json, write_text

FORMAT = 1
RESULT, SCORES, CURVES, CHECKPOINT, LOCK = "result.json", "scores.csv", "curves.csv", "checkpoint.pt", ".lock"
LOG = "log.txt"


def new_result(spec: RunSpec) -> dict[str, Any]:
    recorded = {key: value for key, value in asdict(spec).items() if key not in ("locators", "architectures", "device")}
    state = {"status": "unfinished", "error": None, "selected": None}
    return {"format": FORMAT, "id": spec.id, **recorded, **state, "metrics": {}, "references": {}, "provenance": {}}


def read_result(folder: Path) -> dict[str, Any] | None:
    """None if there is none or it is damaged, in which case the run is done again from its checkpoint."""
    try:
        result = json.loads((folder / RESULT).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return result if isinstance(result, dict) and {"status", "metrics"} <= result.keys() else None


def finished_result(folder: Path) -> dict[str, Any] | None:
    result = read_result(folder)
    return result if result is not None and result["status"] == "finished" else None


def write_result(folder: Path, result: dict[str, Any]) -> None:
    write_json(folder / RESULT, result)


def write_scores(folder: Path, rows: Iterable[Iterable[Any]]) -> None:
    _write_csv(folder / SCORES, ("arch", "score", "accuracy", "loss", "probe"), rows)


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
