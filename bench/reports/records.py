"""Reading run folders. One that is damaged is named, and never stops the others from being read."""

import json
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from bench.experiments.experiment import flatten
from bench.experiments.folder import CURVES, FORMAT, RESULT, SCORES
from bench.experiments.spec import IMPLIED
from bench.space import architecture
from methods.errors import UserError

KINDS = ("rank", "forget")
TABLE_COLUMNS: dict[str, dict[str, type]] = {
    SCORES: {"arch": str, "score": float},
    CURVES: {"step": float, "metric": str, "value": float},
}

log = logging.getLogger(__name__)


class DataRecord(BaseModel):
    name: str
    digest: str


class TableRecord(DataRecord):
    is_nas_bench_201: bool


class OverlapRecord(BaseModel):
    shared: int
    steps: list[int]
    accuracy: list[float]

    @model_validator(mode="after")
    def _is_aligned(self) -> Self:
        if len(self.steps) != len(self.accuracy):
            raise ValueError("needs one accuracy for each step")
        return self


class SequenceRecord(BaseModel):
    cells: list[str] = Field(min_length=1)
    steps: int
    accuracy: list[list[float]]
    alone: list[float] | None = None
    overlap: list[OverlapRecord] | None = None

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        if any(len(each) != len(self.cells) for each in (self.accuracy, *self.accuracy, self.alone or self.cells)):
            raise ValueError("needs one accuracy for each turn and cell")
        return self


class Run(BaseModel):
    """What reports use of a `result.json`, and the folder in which it lies."""

    folder: Path
    id: str
    kind: Literal["rank", "forget"]
    experiment: str = ""
    method: str
    seed: int
    status: Literal["finished", "failed", "unfinished"]
    error: str | None = None
    selected: str | None = None
    protocol: str
    config: dict[str, Any]
    sources: dict[str, str] = {}
    data: DataRecord
    table: TableRecord | None = None
    tuning_trials: int = 0
    provenance: dict[str, Any] = {}
    references: dict[str, dict[str, float | None]] = {}
    metrics: dict[str, float | None] = {}
    sequence: SequenceRecord | None = None

    @field_validator("selected")
    @classmethod
    def _is_an_architecture(cls, text: str | None) -> str | None:
        try:
            return None if text is None else architecture.to_string(architecture.parse(text))
        except UserError:
            raise ValueError("is not an architecture string") from None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything that sets one row apart from another, by dotted key."""
        sources = {f"source.{part}": digest for part, digest in self.sources.items() if digest}
        return IMPLIED | flatten(self.config) | sources

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def is_tuning(self) -> bool:
        return self.settings.get("evaluation.split") == "tuning"

    @property
    def has_scores(self) -> bool:
        return (self.folder / SCORES).exists()

    @property
    def collapsed(self) -> bool:
        return self.selected is not None and architecture.collapsed(architecture.parse(self.selected))

    def metric(self, key: str) -> float | None:
        value = self.metrics.get(key)
        return value if value is not None and math.isfinite(value) else None

    @cached_property
    def curves(self) -> pd.DataFrame | None:
        return self.read_table(CURVES)

    def read_table(self, name: str) -> pd.DataFrame | None:
        """`scores.csv` or `curves.csv`, which a published folder may lack."""
        path, columns = self.folder / name, TABLE_COLUMNS[name]
        try:
            return pd.read_csv(path, usecols=list(columns), dtype=columns) if path.exists() else None
        except (OSError, ValueError) as error:
            log.warning("Left %s out of the figures: it is damaged (%s).", path, error)
            return None


@dataclass(frozen=True)
class Runs:
    """Each run once, its `result.json` as it was read, and the reason why each damaged folder was left out."""

    runs: list[Run]
    results: list[dict[str, Any]]
    damaged: dict[Path, str]


def load_runs(folders: Sequence[Path]) -> Runs:
    """The runs in `folders`, each of which is a run folder or holds run folders."""
    found: list[tuple[Run, dict[str, Any]]] = []
    damaged = {}
    for folder in dict.fromkeys(each for given in folders for each in _run_folders(Path(given))):
        try:
            result = _read_result(folder)
            if result.get("kind") in (*KINDS, None):
                found.append((Run.model_validate(result | {"folder": folder}), result))
        except (OSError, ValueError) as error:
            damaged[folder] = _explain(error)
            log.warning("Left out %s: %s.", folder, damaged[folder])
    # Of the copies of one run, the last to be stored is the most complete.
    found.sort(key=lambda pair: (pair[0].finished, pair[0].has_scores))
    unique = {run.id: (run, result) for run, result in found}
    ordered = sorted(unique.values(), key=lambda pair: (pair[0].method, pair[0].seed, pair[0].id))
    if not ordered:
        raise UserError(_nothing_found([Path(folder) for folder in folders], damaged))
    return Runs([run for run, _ in ordered], [result for _, result in ordered], dict(sorted(damaged.items())))


def runs_frame(results: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """One row for each run: its identity and pick, every metric, and every setting by its dotted key."""
    heads = ("id", "method", "seed", "status", "selected", "error")
    parts = (
        pd.DataFrame([[result.get(key) for key in heads] for result in results], columns=heads),
        pd.DataFrame([result.get("metrics") or {} for result in results], dtype=float),
        pd.DataFrame([flatten(result.get("config") or {}) for result in results]),
    )
    return pd.concat(parts, axis="columns")


def _run_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {cause}. Name a run folder, or the --out folder of `oglbench run`.")
    if (folder / RESULT).exists():
        return [folder]
    return sorted({path.parent for name in (RESULT, *TABLE_COLUMNS) for path in folder.glob(f"*/{name}")})


def _read_result(folder: Path) -> dict[str, Any]:
    result = json.loads((folder / RESULT).read_bytes())
    if not isinstance(result, dict) or not isinstance(result.get("format"), int):
        raise ValueError(f"{RESULT} is not the record of a run")
    if result["format"] > FORMAT:
        raise ValueError(f"it has format {result['format']}, and this version reads {FORMAT}; upgrade ogl-bench")
    return result


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{RESULT} is damaged ({'.'.join(map(str, first['loc']))}: {first['msg']})"
    if isinstance(error, OSError):
        return f"{RESULT} cannot be read ({error.strerror})"
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return f"{RESULT} is damaged ({error})"
    return str(error)


def _nothing_found(folders: Sequence[Path], damaged: Mapping[Path, str]) -> str:
    message = f"There is no run to report in {', '.join(map(str, folders))}."
    if damaged:
        folder, reason = next(iter(damaged.items()))
        return f"{message} In {folder}, {reason}. Restore the folder, or delete it and run the experiment again."
    deeper = sorted({str(path.parents[1]) for folder in folders for path in folder.glob(f"*/*/{RESULT}")})
    if deeper:
        return f"{message} Name the folders that hold runs: {' '.join(deeper)}"
    return f"{message} Name the --out folder of `oglbench run` or `oglbench forget`."
