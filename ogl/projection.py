"""Orthogonal projection onto a span (the paper's Lemma 2)."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
from torch import Tensor


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """Half precision can neither hold squared gradients nor be factorised."""
    return torch.promote_types(dtype, torch.float32)


@contextmanager
def plain_arithmetic() -> Iterator[None]:
    """Switch off autograd, and any autocast that would round a basis to half precision."""
    with torch.no_grad(), ExitStack() as stack:
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


class Basis(NamedTuple):
    """Orthonormal base vectors: `rows`, or `mix @ rows` where a basis is used too briefly to be worth multiplying out.

    Its methods take one vector, or a matrix with a vector in each row.
    """

    rows: Tensor
    mix: Tensor | None = None

    @property
    def rank(self) -> int:
        return (self.rows if self.mix is None else self.mix).shape[0]

    def dense(self) -> Tensor:
        """The base vectors, one in each row."""
        return self.rows if self.mix is None else self.mix @ self.rows

    def inside(self, vectors: Tensor) -> Tensor:
        """The part of each vector that lies in the span."""
        return self._weights(vectors) @ self.rows

    def subtract_inside(self, target: Tensor, vectors: Tensor, share: float) -> None:
        """`target -= share * inside(vectors)`, without a temporary of that size."""
        if vectors.ndim == 1:
            target.addmv_(self.rows.t(), self._weights(vectors), alpha=-share)
        else:
            target.addmm_(self._weights(vectors), self.rows, alpha=-share)

    def _weights(self, vectors: Tensor) -> Tensor:
        """The combination of `rows` that is nearest to each vector."""
        rows, mix = self
        if vectors.ndim == 1:
            products = rows.mv(vectors)
            return products if mix is None else mix.t().mv(mix.mv(products))
        products = vectors.mm(rows.t())
        return products if mix is None else products.mm(mix.t()).mm(mix)


def span(rows: Tensor) -> Basis:
    """An orthonormal basis of the rows, which may be dependent, zero, or of any mix of scales."""
    if rows.numel():
        # Scale must not decide what counts as dependent. The largest entry, unlike the norm, cannot overflow.
        peaks = rows.abs().amax(dim=1, keepdim=True)
        rows = (rows / peaks)[peaks[:, 0] > 0]
    if not rows.numel():
        return Basis(rows[:0])
    directions, singular_values, _ = torch.linalg.svd(rows.t(), full_matrices=False)
    rounding = 4 * max(rows.shape) ** 0.5 * torch.finfo(rows.dtype).eps * singular_values[0]
    return Basis(directions.t()[singular_values > rounding])


def project(vector: Tensor, G: Tensor) -> Tensor:
    """The part of `vector` (h) inside the span of the columns of `G` (h x n).

    This is `G (GᵀG)⁻¹ Gᵀ vector` where that inverse exists, and is also right for dependent, zero and badly scaled
    columns and for n > h. OGL steps along `vector - project(vector, G)`.

    >>> project(torch.tensor([3.0, 4.0]), torch.tensor([[1.0, 2.0], [0.0, 0.0]]))
    tensor([3., 0.])
    """
    if vector.ndim != 1 or G.ndim != 2 or G.shape[0] != vector.shape[0]:
        raise ValueError(
            f"cannot project shape {tuple(vector.shape)} onto shape {tuple(G.shape)}: "
            "pass a vector of length h, and an h x n matrix with one gradient in each column"
        )
    if vector.is_complex() or G.is_complex():
        raise ValueError("cannot project complex tensors: pass their real views (torch.view_as_real), flattened")
    if not G.isfinite().all():
        raise ValueError("G holds NaN or infinity and so has no span: drop those columns")
    dtype = torch.promote_types(vector.dtype, G.dtype)
    working = working_dtype(dtype)
    with torch.autocast(vector.device.type, enabled=False):
        inside = span(G.t().to(working)).inside(vector.to(working))
    return inside.to(dtype) if dtype.is_floating_point else inside
