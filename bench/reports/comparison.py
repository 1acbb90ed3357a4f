"""Rows that are paired by seed with the rows against which they are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.reports.metrics import Metric
from bench.reports.rows import Row
from bench.reports.statistics import Estimate, paired_differences


@dataclass(frozen=True)
class Comparison:
    """The rows of `against` minus their partners. For each metric, all those differences are corrected together."""

    against: dict[Row, Row]
    metrics: Sequence[Metric]

    @cached_property
    def differences(self) -> dict[Metric, dict[Row, Estimate | None]]:
        differences = {}
        for metric in self.metrics:
            pairs = [(row.values(metric.key), other.values(metric.key)) for row, other in self.against.items()]
            differences[metric] = dict(zip(self.against, paired_differences(pairs), strict=True))
        return differences

    def pairs(self, row: Row) -> int:
        return len({run.seed for run in row.finished} & {run.seed for run in self.against[row].finished})
