"""`python -m bench.reports.shipping results/NAME ...` makes the file of published runs that the package ships."""

import gzip
import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.experiments.experiment import load_experiment
from bench.files import atomic_file
from bench.reports.published import SHIPPED
from bench.reports.records import Run, load_runs
from bench.runs.folder import RESULT

_DRAWN_CURVES = r"panel_\w+|peak_drop|forgetting_accuracy_lag\d+|accuracy_\d+|\w+_(rank|dimensions)"


def summaries(folders: Iterable[Path]) -> bytes:
    """A JSON line for each finished run of the folders. A folder may have no runs yet."""
    lines = []
    for folder in (folder for folder in folders if any(folder.glob(f"*/{RESULT}"))):
        about = {"published": folder.name, "bundled": load_experiment(folder / "experiment.toml").bundled}
        lines += [_summary(run) | about for run in load_runs([folder]).runs if run.finished]
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()


def _summary(run: Run) -> dict[str, Any]:
    curves = () if run.curves is None else run.curves.dropna().groupby("metric")
    logged = {
        metric: [points["step"].astype(int).tolist(), [float(f"{value:.4g}") for value in points["value"]]]
        for metric, points in curves
        if re.fullmatch(_DRAWN_CURVES, metric)
    }
    # As it is stored, since `run` has been aligned with its neighbours.
    return json.loads((run.folder / RESULT).read_bytes()) | {"within": run.is_within, "logged": logged}


if __name__ == "__main__":
    with atomic_file(SHIPPED) as file:
        file.write(gzip.compress(summaries(map(Path, sys.argv[1:])), mtime=0))
