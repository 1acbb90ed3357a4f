"""How far a row's settings are from those of many others, without a step of Python for each of them."""

from collections.abc import Sequence

import numpy as np

from bench.reports.rows import Row

_ABSENT, _UNSEEN = -1, -2


class Candidates:
    """Rows among which others look for their partner."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows, self._members = rows, set(rows)
        self.trials = np.array([row.tuning_trials for row in rows])
        keys = {key for row in rows for key in row.settings}
        self._settings = {key: _Values([row.spelled.get(key) for row in rows]) for key in keys}
        self._samplers = _Values([str(row.sampler_code) for row in rows])
        self._devices = _Values([row.device for row in rows])

    def __contains__(self, row: Row) -> bool:
        return row in self._members

    def disagreements(self, row: Row) -> np.ndarray:
        """For each candidate, how many of the settings that both have are not the same. The device is one."""
        counts = self._devices.differ_from(row.device).astype(int)
        for key, values in self._settings.items():
            if (value := row.spelled.get(key)) is not None and not values.are_all(value):
                counts += values.differ_from(value)
        return counts

    def best(self, row: Row, *ranks: np.ndarray, among: np.ndarray | None = None) -> Row | None:
        """The first that is lowest in each of `ranks` in turn. One whose sampler computes as the row's wins a tie."""
        left = np.arange(len(self.rows)) if among is None else np.flatnonzero(among)
        if not len(left):
            return None
        for rank in (*ranks, self._samplers.differ_from(str(row.sampler_code))):
            left = left[rank[left] == rank[left].min()]
        return self.rows[int(left[0])]


class _Values:
    """One value of each candidate, as a number."""

    def __init__(self, values: Sequence[str | None]) -> None:
        self._numbers = {value: number for number, value in enumerate(set(values) - {None})}
        self._array = np.array([self._numbers.get(value, _ABSENT) for value in values])

    def are_all(self, value: str) -> bool:
        return len(self._numbers) == 1 and value in self._numbers

    def differ_from(self, value: str) -> np.ndarray:
        return (self._array != self._numbers.get(value, _UNSEEN)) & (self._array != _ABSENT)
