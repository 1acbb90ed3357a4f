"""The leaderboard as a DataFrame."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.reports.frames import comparison_record, is_bound, row_record, with_settings
from bench.reports.rankings import Ranking, rank
from bench.reports.records import load_runs


def leaderboard(folders: Sequence[Path], baseline: str | None = None) -> pd.DataFrame:
    """A row for each method and each reference, best first. Only rows with an equal `ranking` can be compared."""
    return leaderboard_frame(rank(load_runs(folders).runs, baseline))


def leaderboard_frame(rankings: Sequence[Ranking]) -> pd.DataFrame:
    records: list[dict[str, Any]] = []
    settings: list[Mapping[str, Any]] = []
    for number, ranking in enumerate(rankings, start=1):
        run = ranking.first
        shared = {
            "ranking": number,
            "kind": run.kind,
            "protocol": run.protocol,
            "data": run.data.name,
            "table": run.table and run.table.name,
        }
        for row in ranking.rows:
            marks = {"reference": False, "winner": row is ranking.winner}
            records.append(shared | marks | row_record(row) | comparison_record(row, ranking.baselines, "baseline"))
            settings.append(row.settings)
        for name, metrics in ranking.references.items():
            marks = {"reference": True, "winner": False}
            values = {key: value for key, value in metrics.items() if not is_bound(key) and value is not None}
            records.append(shared | marks | {"label": name, "method": name} | values)
            settings.append({})
    counts = ("seeds", "failed", "unfinished", "collapsed", "near_chance", "tuning_trials", "baseline_pairs")
    frame = with_settings(records, settings)
    return frame.assign(**{name: frame[name].fillna(0).astype(int) for name in counts})
