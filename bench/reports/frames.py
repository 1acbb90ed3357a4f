"""Rows and their comparisons as columns of numbers, for DataFrames, CSV and JSON."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bench.reports.caveats import is_uninformative, runs_near_chance
from bench.reports.comparison import Comparison
from bench.reports.rows import Row
from bench.reports.statistics import Estimate

_MARKS = ("_uninformative", "_survives")


def row_record(row: Row) -> dict[str, Any]:
    """The row's counts, and the mean and interval over seeds of every metric."""
    record = {
        "label": row.label,
        "method": row.method,
        "seeds": row.seeds,
        "published_seeds": row.published_seeds,
        "failed": row.count("failed"),
        "unfinished": row.count("unfinished"),
        "collapsed": sum(run.collapsed for run in row.finished),
        "near_chance": runs_near_chance(row),
        "tuning_trials": row.tuning_trials,
    }
    for key in dict.fromkeys(key for run in row.finished for key in run.metrics):
        if not is_bound(key):
            found = row.estimate(key)
            record |= _columns(key, found, is_uninformative(found, key))
            record[f"{key}_sd"] = found.deviation if found else float("nan")
    return record


def comparison_record(row: Row, comparison: Comparison, name: str) -> dict[str, Any]:
    """The row's differences from its partner, in columns such as `kendall_tau_vs_<name>_low`."""
    partner = comparison.against.get(row)
    record: dict[str, Any] = {name: partner and partner.label, f"{name}_pairs": comparison.pairs(row) if partner else 0}
    for metric, differences in comparison.differences.items():
        column, found = f"{metric.key}_vs_{name}", differences.get(row)
        record |= _columns(column, found, is_uninformative(found, metric.key, is_difference=True))
        record[f"{column}_survives"] = row in comparison.survivors[metric]
    return record


def is_bound(key: str) -> bool:
    """Whether a metric is an end of one run's interval over architectures, which has no meaningful mean."""
    return key.endswith(("_low", "_high"))


def with_settings(records: list[dict[str, Any]], settings: list[Mapping[str, Any]]) -> pd.DataFrame:
    """The records as a frame, with each one's settings in the last columns."""
    unmarked = {key: False for record in records for key in record if key.endswith(_MARKS)}
    frame = pd.DataFrame([record | {key: record.get(key, False) for key in unmarked} for record in records])
    return pd.concat([frame, pd.DataFrame(settings, dtype=object).sort_index(axis="columns")], axis="columns")


def _columns(key: str, found: Estimate | None, uninformative: bool) -> dict[str, float | bool]:
    values = (found.mean, found.low, found.high) if found else (float("nan"),) * 3
    return dict(zip((key, f"{key}_low", f"{key}_high"), values, strict=True)) | {f"{key}_uninformative": uninformative}
