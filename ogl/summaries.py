"""Summaries of a stream of gradients, in memory that does not grow with the stream."""

import math
from typing import Any

import torch
from torch import Tensor

# A fold's Gram matrix is known without looking. Measuring it now and then keeps rounding errors from adding up.
FOLDS_PER_MEASUREMENT = 8
# A sketch with more entries is folded in place, a piece of this size at a time, so that it is never held twice.
LARGE = 2**22


def eigenpairs(lower_triangle: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues in falling order, and eigenvectors as rows, of one symmetric matrix or a batch."""
    values, vectors = torch.linalg.eigh(lower_triangle.double())
    return values.flip(-1), vectors.mT.flip(-2)


class Sketch:
    """Streaming PCA: a few rows whose second moment approximates that of all recorded vectors.

    New vectors are appended as they come. Once there is no room, the rows are folded into their `keep` principal
    directions, found from their small Gram matrix. A basis may refer to the rows, until a large sketch folds.
    """

    def __init__(self, empty: Tensor, arriving: int, keep: int, capacity: int, decay: float) -> None:
        self.arriving, self.keep, self.capacity, self.decay = arriving, keep, capacity, decay
        self.rows = self._store = empty
        self.lost_energy = 0.0
        self._gram = empty.new_zeros(0, 0)
        self._used = 0
        self._measured = 0  # rows whose inner products are in the Gram matrix
        self._folds = 0
        self._ages: list[int] = []  # kept only under decay, which is applied when the rows are read

    @property
    def is_full(self) -> bool:
        return self._used + self.arriving > self.capacity

    @property
    def is_large(self) -> bool:
        return self._store.numel() > LARGE

    def add(self, vectors: Tensor) -> None:
        if self.is_full:
            self.fold(*eigenpairs(self.moments()))
        start, end = self._used, self._used + self.arriving
        if end > self._store.shape[0]:
            self._allocate(end)
        self._store[start if vectors.ndim == 1 else slice(start, end)].copy_(vectors)
        self.rows, self._used = self._store[:end], end
        if self.decay < 1:
            self._ages = [age + 1 for age in self._ages] + [0] * self.arriving
            self.lost_energy *= self.decay

    def moments(self) -> Tensor:
        """The lower triangle of the weighted rows' Gram matrix, padded with zeros so that sketches can be batched."""
        start, end = self._measured, self._used
        if end - start == 1:
            torch.mv(self.rows, self.rows[start], out=self._gram[start, :end])
        elif end > start:
            self._gram[start:end, :end] = self.rows[start:].mm(self.rows.t())
        self._measured = end
        if self.decay == 1:
            return self._gram
        weights = self._weights()
        return self._gram * weights * weights[:, None]

    def over_rows(self, eigenvectors: Tensor) -> Tensor:
        """Turn eigenvectors of `moments()` into combinations of `rows`."""
        if self.decay < 1:
            eigenvectors = eigenvectors * self._weights()
        return eigenvectors.narrow_copy(1, 0, self._used)

    def _weights(self) -> Tensor:
        padding = [0.0] * (self._gram.shape[0] - len(self._ages))
        return self._gram.new_tensor([self.decay ** (age / 2) for age in self._ages] + padding)

    def fold(self, energies: Tensor, eigenvectors: Tensor) -> None:
        """Replace the rows by their principal directions, each as long as the root of its energy."""
        kept = min(self.keep, self._used)
        mix = self.over_rows(eigenvectors[:kept].to(self.rows.dtype))
        if self.is_large:
            for piece in self.rows.split(LARGE // len(self._store), dim=1):
                piece[:kept] = mix.mm(piece)
        else:
            self._store = torch.empty_like(self._store)
            torch.mm(mix, self.rows, out=self._store[:kept])
        self.rows, self._used = self._store[:kept], kept
        self.lost_energy += sum(energies.tolist()[kept:])
        self._ages = [0] * kept if self.decay < 1 else []
        self._gram.zero_().diagonal()[:kept] = energies[:kept]
        self._folds += 1
        self._measured = kept if self._folds % FOLDS_PER_MEASUREMENT else 0

    def _allocate(self, needed: int) -> None:
        """Grow in powers of two, so that a large rank costs memory only once the gradients are there."""
        size = min(self.capacity, max(32, 2 ** math.ceil(math.log2(needed))))
        self._store = self.rows.new_empty(size, self.rows.shape[1])
        self._store[: self._used] = self.rows
        growth = size - self._gram.shape[0]
        self._gram = torch.nn.functional.pad(self._gram, (0, growth, 0, growth))

    def nbytes(self) -> int:
        return self._store.nbytes + self._gram.nbytes

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows.clone(),
            "gram": self._gram.clone(),
            "measured": self._measured,
            "folds": self._folds,
            "ages": list(self._ages),
            "lost_energy": self.lost_energy,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._gram = state["gram"].to(self.rows, copy=True)
        self._store = self.rows.new_empty(self._gram.shape[0], self.rows.shape[1])
        self._used, self._measured, self._folds = len(state["rows"]), state["measured"], state["folds"]
        self.rows = self._store[: self._used].copy_(state["rows"])
        self._ages, self.lost_energy = list(state["ages"]), state["lost_energy"]


class SecondMoment:
    """Exact PCA, for vectors so short that their h x h second moment is hardly larger than a sketch."""

    lost_energy = 0.0

    def __init__(self, empty: Tensor, decay: float) -> None:
        self.decay = decay
        self._sum = empty.new_zeros(empty.shape[1], empty.shape[1])

    def add(self, vectors: Tensor) -> None:
        rows = torch.atleast_2d(vectors)
        self._sum.addmm_(rows.t(), rows, beta=self.decay)

    def moments(self) -> Tensor:
        return self._sum

    def nbytes(self) -> int:
        return self._sum.nbytes

    def state_dict(self) -> dict[str, Any]:
        return {"sum": self._sum.clone()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sum.copy_(state["sum"])


class Window:
    """The latest `size` vectors that were not zero."""

    def __init__(self, empty: Tensor, size: int) -> None:
        self.size = size
        self.rows = empty

    def add(self, vectors: Tensor) -> None:
        arriving = vectors[None] if vectors.ndim == 1 else vectors[vectors.any(dim=1)][-self.size :]
        surplus = max(0, self.rows.shape[0] + arriving.shape[0] - self.size)
        self.rows = torch.cat([self.rows[surplus:], arriving])

    def nbytes(self) -> int:
        return self.rows.nbytes

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows = state["rows"].to(self.rows, copy=True)


class RunningMean:
    """Welford's update, which lets a summary of second moments hold the scatter about the mean."""

    def __init__(self, empty: Tensor, decay: float) -> None:
        self.decay = decay
        self._mean = empty.new_zeros(empty.shape[1])
        self._weight = 0.0

    def center(self, vectors: Tensor) -> Tensor:
        """Take in the vectors, and return as many whose second moment is what they add to the scatter."""
        rows = torch.atleast_2d(vectors)
        own_mean = rows.mean(dim=0)
        shift = own_mean - self._mean
        old_weight = self._weight * self.decay
        self._weight = old_weight + rows.shape[0]
        self._mean.add_(shift, alpha=rows.shape[0] / self._weight)
        return vectors - own_mean + math.sqrt(old_weight / self._weight) * shift

    def nbytes(self) -> int:
        return self._mean.nbytes

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self._mean.clone(), "weight": self._weight}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._mean.copy_(state["mean"])
        self._weight = state["weight"]
