"""Ground truth: the accuracy of each architecture when it is trained alone."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.spaces.space import Architecture, Shape, Space
from bench.spaces.subsets import is_for_tuning

Accuracies = Mapping[Architecture, Sequence[float | None]]
"""Validation and test accuracy on one data set. The first is None throughout where there is none."""


@dataclass(frozen=True, eq=False)
class Table:
    """Accuracies in percent by data set. Each array follows `rows`, with NaN where an architecture is lacking."""

    name: str
    digest: str
    space: Space
    rows: Sequence[Architecture]
    """All of a space that can be listed."""
    valid: dict[str, np.ndarray]
    """Empty if the table has only test accuracies."""
    test: dict[str, np.ndarray]
    shape: Shape
    """The size of the networks that reference rows count."""
    is_nas_bench_201: bool = False
    trained_on: str | None = None
    """The digest of the images, for a table from `oglbench truth`."""
    is_for_reporting: bool = False
    """Whether it is too small to spare a tuning fifth."""
    noise: str | None = None
    """What a reader of any tau against it must know."""

    @classmethod
    def of(
        cls,
        name: str,
        space: Space,
        columns: Mapping[str, Accuracies],
        *,
        shape: Shape | None = None,
        is_nas_bench_201: bool = False,
        trained_on: str | None = None,
    ) -> "Table":
        """Raises ValueError for values that are no accuracies."""
        rows = space.all or sorted({row for column in columns.values() for row in column})
        positions = {row: position for position, row in enumerate(rows)}
        valid, test, state = {}, {}, hashlib.sha256(b"" if space.all else repr(rows).encode())
        for dataset, column in columns.items():
            if not column:
                continue
            pairs = np.array(list(column.values()), dtype=np.float64)
            if pairs.shape != (len(column), 2):
                raise ValueError("accuracies must be pairs of percentages")
            given = pairs[:, 1:] if np.isnan(pairs[:, 0]).all() else pairs
            if not ((given >= 0) & (given <= 100)).all():
                raise ValueError("accuracies must be pairs of percentages")
            both = np.full((2, len(rows)), np.nan, dtype="<f8")
            both[:, [positions[row] for row in column]] = pairs.T
            test[dataset] = both[1]
            if given is pairs:
                valid[dataset] = both[0]
            state.update(dataset.encode() + both.tobytes())
        digest = state.hexdigest()[:16]
        return cls(name, digest, space, rows, valid, test, shape or space.shape, is_nas_bench_201, trained_on)

    def for_tuning(self, dataset: str) -> np.ndarray:
        """Without validation accuracies, only the split of the architectures keeps tuning and reporting apart."""
        return self.valid.get(dataset, self.test[dataset])

    def is_for_tuning(self, architecture: Architecture) -> bool:
        return not self.is_for_reporting and is_for_tuning(self.space, architecture)

    def known(self, dataset: str) -> list[Architecture]:
        return [self.rows[at] for at in np.flatnonzero(~np.isnan(self.test[dataset])).tolist()]

    def at(self, column: np.ndarray, architectures: Iterable[Architecture]) -> np.ndarray:
        """Their entries in an array that follows `rows`. NaN for those that have no row."""
        return np.append(column, np.nan)[[self._positions.get(each, -1) for each in architectures]]

    def live_sizes(self, architectures: Iterable[Architecture]) -> np.ndarray:
        return np.array([self.space.size(self.space.live(each), self.shape) for each in architectures])

    def summary(self) -> dict[str, str | bool]:
        about: dict[str, str | bool] = {"name": self.name, "digest": self.digest}
        return about | {"is_nas_bench_201": self.is_nas_bench_201} | ({"noise": self.noise} if self.noise else {})

    @cached_property
    def _positions(self) -> dict[Architecture, int]:
        return {row: position for position, row in enumerate(self.rows)}
