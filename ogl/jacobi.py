"""Eigenpairs of small symmetric matrices by a fixed sequence of products. `torch.linalg.eigh` waits for a GPU."""

import torch
from torch import Tensor

SWEEPS = 8
"""Up to `LARGEST` rows, they leave errors of a billionth of the largest eigenvalue, far below float32's rounding."""
LARGEST = 24


class Jacobi:
    """Each round zeroes the entry between row i and row i + n/2, for all i at once, and then pairs the rows anew."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.size, self.half = size, (half := -(-size // 2))
        upper, lower = torch.arange(half), torch.arange(half, 2 * half)
        # A round-robin tournament: the first row stays, and the others move one place around the table.
        ring = torch.cat([upper[1:], lower.flip(0)])
        order = torch.arange(2 * half).index_put((ring,), ring.roll(1))
        parts = torch.zeros(2, half, 2 * half, 2 * half, dtype=torch.float64)
        parts[0, upper, upper, upper] = parts[0, upper, lower, lower] = parts[1, upper, upper, lower] = 1
        parts[1, upper, lower, upper] = -1
        self._turns = parts[..., order].view(2 * half, -1).to(device)
        """From the cosines and sines of a round to its rotation."""
        self._identity = torch.eye(2 * half, dtype=torch.float64).to(device)

    def __call__(self, matrices: Tensor) -> tuple[Tensor, Tensor]:
        """For a batch with no negative eigenvalues: those in falling order, and the eigenvectors as rows."""
        size, half, extra = self.size, self.half, 2 * self.half - self.size
        moments = torch.nn.functional.pad(matrices.double(), (0, extra, 0, extra))
        vectors = self._identity.expand_as(moments)
        for _ in range(SWEEPS * (2 * half - 1)):
            diagonal = moments.diagonal(0, 1, 2)
            slopes = moments.diagonal(half, 1, 2) / (diagonal[:, half:] - diagonal[:, :half])
            angles = slopes.mul_(2).atan_().nan_to_num_(0).mul_(0.5)
            turn = torch.cat([angles.cos(), angles.sin()], 1).mm(self._turns).view_as(moments)
            moments, vectors = turn.mT.bmm(moments).bmm(turn), vectors.bmm(turn)
        # After whole sweeps each row is back in its place, and the padding was never turned.
        values, order = moments.diagonal(0, 1, 2)[:, :size].sort(descending=True, stable=True)
        return values, vectors.mT[:, :size, :size].gather(1, order[..., None].expand(-1, -1, size))
