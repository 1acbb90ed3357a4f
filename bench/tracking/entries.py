"""What MLflow should hold for a run folder or a study, as plain values."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.files import digest
from bench.runs import folder as files
from bench.runs.lock import is_taken
from bench.runs.record import Record
from bench.tracking.studies import Study, Trial, find_trial, trial_folder
from bench.tracking.variants import Variant, variants_in

Point = tuple[int, str, float]
"""A step, a name and a value."""
CURVE_PREFIX = "curves/"
"""Some curves share a name with the final metric that sums them up."""
ERROR_TAG, VARIANT_TAG = "error", "variant"


@dataclass(frozen=True)
class Entry:
    key: str
    """Hex digits, and so safe in a query."""
    experiment: str
    name: str
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]
    started: int
    changed: int
    """Both in milliseconds since the epoch."""
    folder: Path | None = None
    """None for a study."""
    outcome: str | None = None
    """A digest of what a finished run found, without its clocks."""
    origin: str | None = None
    """Tells this go at the run from those of other machines."""
    parent: "Entry | None" = None
    points: list[Point] = field(default_factory=list)

    @property
    def lineage(self) -> list["Entry"]:
        return [self] if self.parent is None else [self.parent, self]

    @cached_property
    def stamp(self) -> str:
        """Changes whenever there is something new to write."""
        parent, changed = self.parent and self.parent.key, self.folder and self.changed
        return digest([self.status, self.params, self.tags, self.metrics, parent, changed, len(self.points)])

    @property
    def artifacts(self) -> list[Path]:
        if self.folder is None or self.status == "RUNNING":
            return []
        return [path for name in (files.RESULT, files.SCORES, files.CURVES) if (path := self.folder / name).exists()]


def read_entry(folder: Path, live: Iterable[Point] = ()) -> Entry | None:
    """None if there is nothing to mirror. `live` are points that may not have reached the folder yet."""
    record = files.find_record(folder)
    if record is None or record.kind == "truth":
        return None
    metrics = _numbers(record.metrics)
    changed = int((folder / files.RESULT).stat().st_mtime * 1000)
    started = changed - int(1000 * sum(value for name, value in metrics.items() if name.endswith("_seconds")))
    experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or record.experiment or "ogl-bench"
    study, trial = find_trial(folder.parent, record.id)
    settings = {f"{part}.{name}": value for part, values in record.config.items() for name, value in values.items()}
    variant = variants_in(folder.parent).get(folder.resolve()) if trial is None else None
    points = [*files.read_curves(folder), *(() if record.finished else live)]
    return Entry(
        key=record.id if re.fullmatch(r"[0-9a-f]+", record.id) else digest(record.id),
        experiment=experiment,
        name=run_name(variant.name if variant else record.method, record.seed)
        if trial is None
        else f"trial {trial['number']}",
        status=_status(folder, record, trial),
        params=_texts({"method": record.method, "seed": record.seed, **settings}),
        tags=_tags(record, trial, variant),
        metrics=metrics,
        started=started,
        changed=changed,
        folder=folder,
        outcome=record.outcome,
        origin=record.origin,
        parent=None if study is None else _study_entry(folder.parent, study, experiment, started),
        points=[(step, CURVE_PREFIX + _name(name), value) for step, name, value in points if math.isfinite(value)],
    )


def run_name(variant: str, seed: object) -> str:
    return f"{variant}, seed {seed}"


def _study_entry(out: Path, study: Study, experiment: str, started: int) -> Entry:
    running = [trial_folder(out, trial) for trial in study["trials"] if trial["state"] == "running"]
    # Studies of one name in other folders differ in their first trial, unless they are the same study.
    first = min(study["trials"], key=lambda trial: trial["number"])["run"]
    return Entry(
        key=digest([study["name"], study["method"], first]),
        experiment=experiment,
        name=study["name"],
        status="RUNNING" if any(each and is_taken(each) for each in running) else "KILLED" if running else "FINISHED",
        params=_texts({"method": study["method"], **study["params"]}),
        tags={"kind": "study"},
        metrics=_numbers(study["metrics"]),
        started=started,
        changed=study["changed"],
    )


def _status(folder: Path, record: Record, trial: Trial | None) -> str:
    if trial is not None and trial["state"] == "pruned":
        return "KILLED"
    if record.status != "unfinished":
        return "FINISHED" if record.status == "finished" else "FAILED"
    return "RUNNING" if is_taken(folder) else "KILLED"


def _tags(record: Record, trial: Trial | None, variant: Variant | None) -> dict[str, str]:
    provenance = dict(record.provenance)
    tags = {
        **{name: getattr(record, name) for name in ("kind", "protocol", "selected", "tuning_trials")},
        ERROR_TAG: record.error,
        VARIANT_TAG: variant and variant.name,
        "varied": ", ".join(variant.varied) if variant and variant.varied else None,
        "oglbench.variant": variant and variant.key,
        "data": record.data.name,
        "table": record.table and record.table.name,
        "mlflow.source.name": "oglbench",
        "mlflow.source.git.commit": provenance.pop("commit", None),
        "trial": trial and trial["number"],
        "trial_state": trial and trial["state"],
        **provenance,
    }
    return _texts({name: value for name, value in tags.items() if value is not None})


def _numbers(values: Mapping[str, Any]) -> dict[str, float]:
    """Finite ones only, since MLflow would store infinity as a large number."""
    return {_name(name): float(value) for name, value in values.items() if value is not None and math.isfinite(value)}


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {_name(name): value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


def _name(text: str) -> str:
    """A name that MLflow accepts. One that had to change gets a suffix, which keeps it apart from its likes."""
    allowed = re.sub(r"[^\w. -]|^\.|^$", "_", text[:200])
    return text if allowed == text else f"{allowed}-{digest(text)[:4]}"
