"""Rows, and their differences from the rows against which they are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.reports.metrics import Metric
from bench.reports.rows import Row
from bench.reports.statistics import Estimate, difference, survivors


@dataclass(frozen=True)
class Comparison:
    """The rows of `against` minus their partners. A difference depends on its own two rows alone."""

    against: dict[Row, Row]
    metrics: Sequence[Metric]

    @cached_property
    def differences(self) -> dict[Metric, dict[Row, Estimate | None]]:
        return {metric: {row: self._difference(row, metric) for row in self.against} for metric in self.metrics}

    @cached_property
    def survivors(self) -> dict[Metric, set[Row]]:
        """The rows whose difference survives the correction for all the differences in its metric."""
        return {metric: survivors(found) for metric, found in self.differences.items()}

    def pairs(self, row: Row) -> int:
        return len({run.seed for run in row.finished} & {run.seed for run in self.against[row].finished})

    def _difference(self, row: Row, metric: Metric) -> Estimate | None:
        other = self.against[row]
        stopped = row.was_stopped or other.was_stopped
        return difference(row.values(metric.key), other.values(metric.key), paired=row.is_paired, stopped=stopped)
