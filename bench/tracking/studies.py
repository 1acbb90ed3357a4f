"""Reading the list of studies that `oglbench tune` keeps beside its trials' run folders."""

import glob
import json
from pathlib import Path
from typing import Any

STUDIES = "study.json"

Study = dict[str, Any]
"""`name`, `method`, `params`, `metrics` and `trials`, and when the file `changed`, in milliseconds."""
Trial = dict[str, Any]
"""`number`, `state`, and the id of its `run`."""


def read_studies(out: Path) -> list[Study]:
    path = out / STUDIES
    try:
        changed = int(path.stat().st_mtime * 1000)
        return [study | {"changed": changed} for study in json.loads(path.read_bytes())["studies"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def find_trial(out: Path, run_id: str) -> tuple[Study, Trial] | tuple[None, None]:
    """The first that used the run, since a run has one parent."""
    pairs = ((study, trial) for study in read_studies(out) for trial in study["trials"] if trial["run"] == run_id)
    return next(pairs, (None, None))


def trial_folder(out: Path, trial: Trial) -> Path | None:
    return next(out.glob(f"*-{glob.escape(str(trial['run']))}"), None)


def trial_folders(out: Path) -> list[Path]:
    return [folder for study in read_studies(out) for trial in study["trials"] if (folder := trial_folder(out, trial))]
