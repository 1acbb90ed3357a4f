"""Reading run folders. One that is damaged is named, and never stops the others from being read."""

import json
import logging
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field, ValidationError, model_validator

from bench.runs.alignment import aligned
from bench.runs.folder import CURVES, RESULT, SCORES
from bench.runs.record import Record
from bench.runs.settings import flatten
from bench.spaces.registry import BUILT_IN, DEFAULT, load_space
from bench.spaces.space import Space
from methods.errors import UserError

COMPARED = ("rank", "forget")
WITHIN = "within.json"
"""In the folder of each run that `--within` has asked for."""
TABLE_COLUMNS: dict[str, dict[str, type]] = {
    SCORES: {"arch": str, "score": float},
    CURVES: {"step": float, "metric": str, "value": float},
}

log = logging.getLogger(__name__)


class Run(Record):
    """A record, and the folder in which it lies."""

    folder: Path
    published: str = ""
    """The folder of `results/` in which this very result was published, if the report includes those."""
    recipes: dict[str, str] = Field(default_factory=dict)
    """By data set: how its pick was retrained, if the report includes that."""

    @model_validator(mode="after")
    def _has_picked_an_architecture(self) -> Self:
        try:
            if self.space and self.selected is not None:
                self.selected = self.space.format(self.space.parse(self.selected))
        except UserError:
            raise ValueError("its pick is not an architecture string") from None
        return self

    @property
    def space_name(self) -> str:
        return self.comparable_settings.get("space", {}).get("name", DEFAULT)

    @cached_property
    def space(self) -> Space | None:
        """None for a user's space, whose code a report never runs."""
        return load_space(self.space_name) if self.space_name in BUILT_IN else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What a report shows of the settings, by dotted key."""
        sources = {f"source.{part}": digest for part, digest in self.sources.items() if digest}
        return self.defaults | flatten(self.config) | sources | {"space.name": self.space_name}

    @property
    def device(self) -> str:
        """A run that has not begun has no provenance, but only one for a GPU has `gpu` settings."""
        return self.provenance.get("device") or ("cuda" if "gpu" in self.config else "cpu")

    @property
    def is_own(self) -> bool:
        """Whether it lies in a folder of the reader's, and did not come with the package."""
        return True

    @property
    def is_tuning(self) -> bool:
        return self.settings.get("evaluation.split") == "tuning"

    @property
    def has_scores(self) -> bool:
        return self._file(SCORES).exists()

    @cached_property
    def is_within(self) -> bool:
        return (self.folder / WITHIN).exists()

    @property
    def collapsed(self) -> bool:
        return bool(self.space and self.selected and self.space.collapsed(self.space.parse(self.selected)))

    @cached_property
    def curves(self) -> pd.DataFrame | None:
        return self.read_table(CURVES)

    def read_table(self, name: str) -> pd.DataFrame | None:
        """`scores.csv` or `curves.csv`, which a published folder may lack or compress."""
        path, columns = self._file(name), TABLE_COLUMNS[name]
        try:
            return pd.read_csv(path, usecols=list(columns), dtype=columns) if path.exists() else None
        except (OSError, ValueError, EOFError, zlib.error) as error:
            log.warning("Left %s out of the figures: it is damaged (%s).", path, error)
            return None

    def _file(self, name: str) -> Path:
        return plain if (plain := self.folder / name).exists() else self.folder / f"{name}.gz"


@dataclass(frozen=True)
class Runs:
    """Each result once, and the reason why each damaged folder was left out."""

    runs: list[Run]
    damaged: dict[Path, str]
    retrained: Sequence[Run] = ()


def load_runs(folders: Sequence[Path], published: Sequence[Run] = ()) -> Runs:
    """The runs in `folders`, each of which is a run folder or holds run folders, and the `published` ones."""
    if not folders and not published:
        raise UserError("Name a folder of runs, or ask for the published ones with --published.")
    found, damaged = [], {}
    for folder in dict.fromkeys(each for given in folders for each in _run_folders(Path(given))):
        try:
            found.append(Run.parse((folder / RESULT).read_bytes(), folder=folder))
        except (OSError, ValueError) as error:
            damaged[folder] = _explain(error)
            log.warning("Left out %s: %s.", folder, damaged[folder])
    runs = _distinct([run for run in found if run.kind in COMPARED])
    if folders and not runs:
        raise UserError(_nothing_found([Path(folder) for folder in folders], damaged))
    retrained = _distinct([run for run in found if run.kind == "retrain" and run.finished])
    return Runs(aligned(_joined(runs, published)), dict(sorted(damaged.items())), retrained)


def _joined(own: Sequence[Run], published: Sequence[Run]) -> list[Run]:
    """A copy of a published result counts once. The reader's is kept, since its folder has the scores."""
    left = {(run.id, run.outcome): run for run in published}
    copies = [left.pop((run.id, run.outcome), None) for run in own]
    own = [
        run.model_copy(update={"published": copy.published}) if copy else run
        for run, copy in zip(own, copies, strict=True)
    ]
    return [*left.values(), *own]


def _distinct(runs: Sequence[Run]) -> list[Run]:
    """Copies of one result count once. Other results of the same run, as from other hardware, are repeats and stay."""
    finished = {run.id for run in runs if run.finished}
    # Of several copies the most complete comes last, whatever the order in which they were named.
    ordered = sorted(runs, key=lambda run: (run.status == "failed", run.is_within, run.has_scores, run.folder))
    unique = {(run.id, run.outcome): run for run in ordered if run.finished or run.id not in finished}
    return sorted(unique.values(), key=lambda run: (run.method, run.seed, run.id, run.outcome or ""))


def runs_frame(records: Sequence[Record]) -> pd.DataFrame:
    """One row for each run: its identity and pick, every metric, and every setting by its dotted key."""
    heads = ("id", "method", "seed", "status", "selected", "error")
    parts = (
        pd.DataFrame([[getattr(record, key) for key in heads] for record in records], columns=heads),
        pd.DataFrame([record.metrics for record in records], dtype=float),
        pd.DataFrame([flatten(record.config) for record in records]),
    )
    return pd.concat(parts, axis="columns")


def _run_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {cause}. Name a run folder, or the --out folder of `oglbench run`.")
    inside = sorted({path.parent for name in (RESULT, *TABLE_COLUMNS) for path in folder.glob(f"*/{name}")})
    return [folder, *inside] if (folder / RESULT).exists() else inside


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        return f"{RESULT} is damaged ({cause})"
    if isinstance(error, OSError):
        return f"{RESULT} cannot be read ({error.strerror})"
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return f"{RESULT} is damaged ({error})"
    return str(error)


def _nothing_found(folders: Sequence[Path], damaged: Mapping[Path, str]) -> str:
    message = f"There is no run to report in {', '.join(map(str, folders))}."
    if deeper := sorted({str(path.parents[1]) for folder in folders for path in folder.glob(f"*/*/{RESULT}")}):
        return f"{message} Name the folders that hold runs: {' '.join(deeper)}"
    if damaged:
        folder, reason = next(iter(damaged.items()))
        return f"{message} In {folder}, {reason}. If a run lay there, the command that made it restores its record."
    return f"{message} Name the --out folder of `oglbench run` or `oglbench forget`."
