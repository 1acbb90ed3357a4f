"""The rows of one table as the author chose them. Every statistic still counts the rows that are not shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bench.reports.comparison import Comparison
from bench.reports.labels import named
from bench.reports.metrics import Metric
from bench.reports.records import Run
from bench.reports.rows import Row

References = Mapping[str, Mapping[str, float | None]]


@dataclass(frozen=True)
class View:
    rows: list[Row]
    comparisons: Mapping[str, Comparison]
    """By what the rows are compared with: "baseline", and in an ablation "default"."""
    references: References = field(default_factory=dict)
    winner: Row | None = None
    rounding: Sequence[str] = ()
    """The precision or device of the rows that are not marked with another."""
    renames: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]

    @property
    def baselines(self) -> Comparison:
        return self.comparisons["baseline"]

    @property
    def headline(self) -> Metric:
        return self.baselines.metrics[0]

    def called(self, reference: str) -> str:
        return next((new for old, new in self.renames.items() if old.casefold() == reference.casefold()), reference)

    @property
    def shown_references(self) -> References:
        return {self.called(name): values for name, values in self.references.items()}

    def knows(self, name: str) -> bool:
        return bool(named(self.rows, name) or self._references_named(name))

    def showing(self, names: Sequence[str] | None) -> "View":
        """Only these rows and references, in this order."""
        if names is None:
            return self
        rows = list(dict.fromkeys(row for name in names for row in named(self.rows, name)))
        references = {each: self.references[each] for name in names for each in self._references_named(name)}
        return replace(self, rows=rows, references=references)

    def _references_named(self, name: str) -> list[str]:
        return [each for each in self.references if name.casefold() in (each.casefold(), self.called(each).casefold())]
