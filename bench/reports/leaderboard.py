"""The leaderboard as a DataFrame."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bench.reports.frames import comparison_record, is_bound, row_record, with_settings
from bench.reports.view import View

_COUNTS = ("seeds", "published_seeds", "failed", "unfinished", "collapsed", "near_chance", "tuning_trials")


def leaderboard_frame(views: Iterable[View]) -> pd.DataFrame:
    """A row for each method and each reference. Only rows with an equal `ranking` can be compared."""
    records: list[dict[str, Any]] = []
    settings: list[Mapping[str, Any]] = []
    for number, view in enumerate(views, start=1):
        run = view.runs[0]
        shared = {
            "ranking": number,
            "kind": run.kind,
            "protocol": run.protocol,
            "data": run.data.name,
            "table": run.table and run.table.name,
        }
        for row in view.rows:
            marks = {"protocol": row.runs[0].protocol, "reference": False, "winner": row is view.winner}
            records.append(shared | marks | row_record(row) | comparison_record(row, view.baselines, "baseline"))
            settings.append(row.settings)
        for name, metrics in view.references.items():
            marks = {"reference": True, "winner": False}
            values = {key: value for key, value in metrics.items() if not is_bound(key) and value is not None}
            records.append(shared | marks | {"label": view.called(name), "method": name} | values)
            settings.append({})
    frame = with_settings(records, settings)
    return frame.assign(**{name: frame[name].fillna(0).astype(int) for name in (*_COUNTS, "baseline_pairs")})
