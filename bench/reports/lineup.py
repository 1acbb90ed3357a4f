"""Which rows a figure or a short table shows, when it has no room for all. Their baselines are always among them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from bench.reports.rows import Row
from bench.reports.view import View


@dataclass(frozen=True)
class Lineup:
    rows: list[Row]
    against: Mapping[Row, Row]

    @classmethod
    def of(cls, view: View) -> Self:
        """The view's rows, and any of their baselines that it does not show."""
        against = {row: view.baselines.against[row] for row in view.rows if row in view.baselines.against}
        return cls(list(dict.fromkeys([*view.rows, *against.values()])), against)

    @cached_property
    def baseline(self) -> Row | None:
        """The one that most rows have."""
        return next((row for row, _ in Counter(self.against.values()).most_common(1)), None)

    def label(self, row: Row) -> str:
        return f"{row.title} (baseline)" if row is self.baseline else row.title

    def few(self, count: int, is_usable: Callable[[Row], bool] = lambda row: True) -> list[Row]:
        """In their order. The baseline is taken first, then the reader's own rows, and each row with its baseline."""
        taken: set[Row] = set()
        for row in sorted(self.rows, key=lambda row: (row is not self.baseline, not row.has_own_runs)):
            if len(taken) < count and is_usable(row):
                pair = {row, *[other for other in [self.against.get(row)] if other and is_usable(other)]}
                taken |= pair if len(taken | pair) <= count else set()
        return [row for row in self.rows if row in taken]
