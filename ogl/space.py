"""A gradient space: what it has recorded, and the basis that it protects."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ogl.projection import Basis, span, working_dtype
from ogl.settings import Settings
from ogl.summaries import RunningMean, SecondMoment, Sketch, Window, eigenpairs

# A direction with less than this many machine epsilons of the strongest one's energy is rounding noise.
NOISE_EPSILONS = 64
# Directions that a sketch carries beyond the rank, so that a rising one can gather energy before it has to compete.
SPARE_DIRECTIONS = 2
LEAST_BLOCK = 6
LONGEST_EXACT = 4096


class GradientSpace:
    """The leading directions of a stream of gradients, in O(h·d) memory.

    `shape` is that of one gradient: `(h,)`, or `(n, h)` for n vectors at a time. Of the settings, `rank`, `energy`,
    `basis`, `record`, `decay`, `center` and `refresh` apply. With `by_task`, only `refresh()` changes the basis.

    >>> space = GradientSpace((3,), Settings(rank=1))
    >>> space.record(torch.tensor([2.0, 0.0, 0.0]))
    >>> space.basis.inside(torch.ones(3))
    tensor([1., 0., 0.])
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        settings: Settings,
        *,
        by_task: bool = False,
        seed: int = 0,
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
    ) -> None:
        self.shape, self.settings, self.by_task, self.seed = tuple(shape), settings, by_task, seed
        self.dtype = working_dtype(dtype)
        self.limit = settings.rank_limit(shape[-1])
        empty = torch.empty(0, shape[-1], dtype=self.dtype, device=device)
        self.basis = Basis(empty)
        self._refreshes_always = settings.refresh == 1 and not by_task
        self._summary = self._new_summary(empty)
        self._mean = RunningMean(empty, settings.decay) if settings.center else None
        self._random_frame: Tensor | None = None
        self._pending = 0  # gradients recorded since the last refresh

    def _new_summary(self, empty: Tensor) -> Sketch | SecondMoment | Window:
        if self.settings.basis == "recent":
            return Window(empty, self.limit)
        length, arriving = self.shape[-1], self.shape[0] if len(self.shape) == 2 else 1
        keep = self.limit + SPARE_DIRECTIONS
        capacity = keep + max(LEAST_BLOCK, self.limit // 2, arriving)
        # The exact moment is cheap to add to and dear to decompose, which suits a basis that seldom changes.
        affordable = min(4 * (self.limit + arriving), LONGEST_EXACT) if self.by_task else 0
        if length <= max(capacity, affordable):
            return SecondMoment(empty, self.settings.decay)
        return Sketch(empty, keep, capacity, self.settings.decay)

    @torch.no_grad()
    def record(self, gradient: Tensor) -> None:
        """Add a gradient, unless it is zero or not finite, and refresh the basis if that is due."""
        if gradient.shape != self.shape:
            raise ValueError(
                f"this space records shape {self.shape}, not {tuple(gradient.shape)}: reshape the gradient"
            )
        add_all([self], [gradient.to(self.dtype)])
        refresh_all([self] if self.is_due else [])

    def refresh(self) -> None:
        """Bring the basis up to date with all that was recorded."""
        refresh_all([self])

    @property
    def is_due(self) -> bool:
        return not self.by_task and self._pending >= self.settings.refresh

    def _add(self, gradient: Tensor) -> None:
        if self.settings.record == "projected":
            outside = gradient - self.basis.inside(gradient)
            rounding = NOISE_EPSILONS * torch.finfo(self.dtype).eps * gradient.norm(dim=-1, keepdim=True)
            gradient = outside * (outside.norm(dim=-1, keepdim=True) > rounding)
            if not gradient.any():
                return
        self._summary.add(gradient if self._mean is None else self._mean.center(gradient))
        self._pending += 1

    def _adopt(self, directions: Tensor) -> None:
        """Protect these eigenvectors of the summary's moments."""
        if self.settings.basis == "random":
            self.basis = Basis(self._random_directions()[: directions.shape[0]])
        elif isinstance(self._summary, Sketch):
            basis = Basis(self._summary.rows, self._summary.over_rows(directions))
            self.basis = basis if self._refreshes_always else Basis(basis.dense())
        else:
            self.basis = Basis(directions.clone(memory_format=torch.contiguous_format))

    def _random_directions(self) -> Tensor:
        """Drawn once: like principal directions they persist, where fresh ones would average out to a shorter step."""
        if self._random_frame is None:
            generator = torch.Generator().manual_seed(self.seed)
            draws = torch.randn(self.shape[-1], self.limit, generator=generator, dtype=self.dtype)
            self._random_frame = torch.linalg.qr(draws).Q.t().contiguous().to(self.basis.rows.device)
        return self._random_frame

    def nbytes(self) -> int:
        """Bytes of the summary and the basis."""
        basis = self.basis.rows if self.basis.mix is None else self.basis.mix
        return basis.nbytes + self._summary.nbytes() + (self._mean.nbytes() if self._mean else 0)

    def state_dict(self) -> dict[str, Any]:
        return {
            "summary": self._summary.state_dict(),
            "mean": self._mean.state_dict() if self._mean else None,
            "basis": self.basis.rows if self.basis.mix is None else None,
            "mix": self.basis.mix,
            "pending": self._pending,
            "seed": self.seed,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a space of the same shape and settings."""
        self._summary.load_state_dict(state["summary"])
        if self._mean:
            self._mean.load_state_dict(state["mean"])
        if state["mix"] is not None and isinstance(self._summary, Sketch):
            self.basis = Basis(self._summary.rows, state["mix"].to(self.basis.rows, copy=True))
        else:
            self.basis = Basis(state["basis"].to(self.basis.rows, copy=True))
        self._pending, self.seed, self._random_frame = state["pending"], state["seed"], None


def add_all(spaces: list[GradientSpace], gradients: list[Tensor]) -> None:
    """Give each space its gradient of one step. If any of them is not finite, the whole step is distrusted."""
    if not spaces:
        return
    flat = [gradient if gradient.ndim == 1 else gradient.reshape(-1) for gradient in gradients]
    device = flat[0].device
    energies = torch.stack([vector.dot(vector).to(device) for vector in flat]).tolist()
    ranges = [torch.finfo(space.dtype) for space in spaces]
    # The headroom keeps the sum over a long run finite too. NaN fails the comparison.
    if all(energy < 1e-9 * limits.max for energy, limits in zip(energies, ranges, strict=True)):
        for space, gradient, energy, limits in zip(spaces, gradients, energies, ranges, strict=True):
            if space.limit and energy > limits.tiny / limits.eps:
                space._add(gradient)


def refresh_all(spaces: Iterable[GradientSpace]) -> None:
    """Update the basis of each space that has news, with one eigendecomposition call for all that are alike."""
    batches = defaultdict(list)
    for space in spaces:
        if not space._pending:
            continue
        space._pending = 0
        summary = space._summary
        if isinstance(summary, Window):
            space.basis = span(summary.rows)
        else:
            moments = summary.moments()
            kind = (isinstance(summary, Sketch), space.limit, space.settings.energy)
            batches[kind, moments.shape, moments.dtype, moments.device].append((space, moments, summary.lost_energy))
    for ((is_gram, limit, share), _, dtype, _), batch in batches.items():
        members, matrices, lost_energies = zip(*batch, strict=True)
        energies, directions = eigenpairs(torch.stack(matrices))
        if is_gram:
            # A Gram eigenvector combines the rows into a vector whose squared length is its eigenvalue.
            directions = directions * energies.rsqrt()[..., None]
        noise = NOISE_EPSILONS * torch.finfo(dtype).eps
        for space, spectrum, lost, own in zip(
            members, energies.tolist(), lost_energies, directions.to(dtype).unbind(), strict=True
        ):
            space._adopt(own[: _rank_in_use(spectrum, lost, limit, share, noise)])


def _rank_in_use(energies: list[float], lost_energy: float, limit: int, share: float | None, noise: float) -> int:
    missing = float("inf") if share is None else share * (sum(energies) + lost_energy)
    rank = 0
    for energy in energies[:limit]:
        if missing <= 0 or energy <= noise * energies[0]:
            break
        missing -= energy
        rank += 1
    return rank
