"""What sets a run apart from the other runs of its method in the same output folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from glob import glob
from pathlib import Path

from bench.files import digest
from bench.reports.labels import label_rows
from bench.reports.records import COMPARED, Run
from bench.reports.rows import group_rows, group_runs, row_identity, varying_keys
from bench.runs.alignment import aligned
from bench.runs.folder import find_record

LONGEST_NAME = 200
"""MLflow's databases hold 250 characters of a run's name."""


@dataclass(frozen=True)
class Variant:
    name: str
    """Those settings and then the method, since MLflow's list shows only the first 20 characters or so."""
    key: str
    """Equal for the seeds of one row, wherever they lie."""
    varied: list[str]


_runs: dict[Path, dict[str, Run]] = {}
"""By output folder and name. A run's settings never change, so each is read once."""


def variants_in(out: Path) -> Mapping[Path, Variant]:
    """By resolved folder, for the runs that enter a leaderboard or an ablation."""
    known = _runs.setdefault(out := out.resolve(), {})
    names = frozenset(glob("*", root_dir=out))  # noqa: PTH207 - this is asked once for each run, and paths are slow
    for name in names - known.keys():
        if record := find_record(out / name):
            known[name] = Run.model_construct(folder=out / name, **dict(record))
    return _variants(out, names.intersection(known))


@lru_cache(maxsize=4)
def _variants(out: Path, names: frozenset[str]) -> dict[Path, Variant]:
    runs = aligned([run for name in sorted(names) if (run := _runs[out][name]).kind in COMPARED])
    variants = {}
    for same_method in group_runs(runs, lambda run: [run.kind, run.experiment, run.method]):
        rows, varied = group_rows(same_method), varying_keys(same_method)
        label_rows(rows, varied=varied)
        for row in rows:
            method, _, settings = row.name.partition(" ")
            name = f"{settings} {method}".strip()[:LONGEST_NAME]
            for run in row.runs:
                key = digest([run.kind, row_identity(run), run.data.digest, run.table and run.table.digest])
                variants[run.folder] = Variant(name, key, varied)
    return variants
