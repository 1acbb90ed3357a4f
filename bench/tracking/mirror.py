"""Mirrors run folders after the fact."""

from pathlib import Path

import pandas as pd

from bench.reports.records import Run, load_runs
from bench.tracking.courier import Courier
from bench.tracking.destination import Destination
from bench.tracking.observer import is_installed, mirror_command
from methods.errors import UserError


def mirror(*folders: str | Path) -> pd.DataFrame:
    """Copy runs to MLflow, with one row for each. A run that is there already is brought up to date.

    Each folder is a run folder or holds run folders. They go to `MLFLOW_TRACKING_URI`, or to `mlflow.db` beside them.
    """
    if not is_installed():
        raise UserError("MLflow is not installed. Install it with `pip install mlflow`.")
    grouped: dict[Destination, dict[Path, Run]] = {}
    for given in folders:
        for run in load_runs([Path(given).expanduser()]).runs:
            folder = run.folder.resolve()
            grouped.setdefault(Destination.of(folder.parent), {})[folder] = run
    rows, troubles = [], []
    for destination, runs in grouped.items():
        courier = Courier(destination)
        for folder in runs:
            courier.send(folder)
        if behind := courier.close():
            troubles.append(
                f"MLflow at {destination.shown} lacks {len(behind)} of {len(runs)} runs: {courier.error}. "
                f"Mend this, and run {mirror_command(destination)} again."
            )
        for folder, run in runs.items():
            rows.append((run.id, run.method, run.seed, run.status, destination.shown, courier.runs.get(folder)))
    if troubles:
        raise UserError("\n".join(troubles))
    return pd.DataFrame(rows, columns=["id", "method", "seed", "status", "store", "mlflow_run"])
