"""A gradient space: what it has recorded, and the basis that it protects."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, cast

import torch
from torch import Tensor

from ogl.projection import Basis, plain_arithmetic, span, working_dtype
from ogl.settings import Settings
from ogl.summaries import RunningMean, SecondMoment, Sketch, Window, eigenpairs

# A direction with less than this many machine epsilons of the strongest one's energy is rounding noise.
NOISE_EPSILONS = 64
# Directions that a sketch carries beyond the rank, so that a rising one can gather energy before it has to compete.
SPARE_DIRECTIONS = 2
LEAST_KEPT = 6
# Vectors that wait in a sketch, and so share the cost of one fold.
LEAST_BLOCK = 5
# Above this length an h x h second moment takes too long to decompose.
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
        floats = torch.finfo(self.dtype)
        self.noise = NOISE_EPSILONS * floats.eps
        # Squares must not vanish, and their sum over a long run must stay finite.
        self.least_energy, self.most_energy = floats.tiny / floats.eps, 1e-9 * floats.max
        self._refreshes_always = settings.refresh == 1 and not by_task
        self.summary = self._new_summary(empty)
        self._mean = RunningMean(empty, settings.decay) if settings.center else None
        self._random_frame: Tensor | None = None
        self._pending = 0  # gradients recorded since the last refresh

    def _new_summary(self, empty: Tensor) -> Sketch | SecondMoment | Window:
        if self.settings.basis == "recent":
            return Window(empty, self.limit)
        length, arriving = self.shape[-1], self.shape[0] if len(self.shape) == 2 else 1
        keep = max(self.limit + SPARE_DIRECTIONS, LEAST_KEPT)
        capacity = keep + max(LEAST_BLOCK, self.limit // 2, arriving, min(self.settings.refresh, 2 * keep))
        # The exact moment is cheap to add to and dear to decompose, which suits a basis that seldom changes.
        affordable = min(4 * (self.limit + arriving), LONGEST_EXACT) if self.by_task else 0
        if length <= max(capacity, affordable):
            return SecondMoment(empty, self.settings.decay)
        return Sketch(empty, arriving, keep, capacity, self.settings.decay)

    @plain_arithmetic()
    def record(self, gradient: Tensor) -> None:
        """Add a gradient, unless it is zero or not finite, and refresh the basis if that is due."""
        if gradient.shape != self.shape:
            raise ValueError(
                f"this space records shape {self.shape}, not {tuple(gradient.shape)}: reshape the gradient"
            )
        add_all([self], [gradient.to(self.dtype)])
        refresh_all([self] if self.is_due else [])

    @plain_arithmetic()
    def refresh(self) -> None:
        """Bring the basis up to date with all that was recorded."""
        refresh_all([self])

    @property
    def is_due(self) -> bool:
        return not self.by_task and self._pending >= self.settings.refresh

    @property
    def overwrites_basis(self) -> bool:
        """Whether the refresh that is due will overwrite the rows to which the present basis refers."""
        summary = self.summary
        return self._refreshes_always and isinstance(summary, Sketch) and summary.is_full and summary.is_large

    def _add(self, gradient: Tensor) -> None:
        if self.settings.record == "projected":
            outside = gradient - self.basis.inside(gradient)
            rounding = self.noise * gradient.norm(dim=-1, keepdim=True)
            gradient = outside * (outside.norm(dim=-1, keepdim=True) > rounding)
            if not gradient.any():
                return
        self.summary.add(gradient if self._mean is None else self._mean.center(gradient))
        self._pending += 1

    def _rank_in_use(self, energies: list[float], lost_energy: float) -> int:
        rank = min(self.limit, len(energies))
        while rank and energies[rank - 1] <= self.noise * energies[0]:
            rank -= 1
        if self.settings.energy is None:
            return rank
        wanted = self.settings.energy * (sum(energies) + lost_energy)
        return min(rank, 1 + bisect_left(list(accumulate(energies[:rank])), wanted))

    def _adopt(self, spectra: "_Spectra", index: int) -> None:
        """Make a basis of the summary's eigenpairs, which are at this index of a batch."""
        summary = self.summary
        assert not isinstance(summary, Window)
        rank = self._rank_in_use(spectra.listed_energies[index], summary.lost_energy)
        if isinstance(summary, SecondMoment):
            self.basis = Basis(spectra.vectors[index, :rank].to(self.dtype, copy=True))
        elif not self._refreshes_always:
            summary.fold(spectra.energies[index], spectra.vectors[index])
            self.basis = Basis(summary.rows[:rank] * spectra.scales[index, :rank, None].to(self.dtype))
        elif summary.is_full:
            summary.fold(spectra.energies[index], spectra.vectors[index])
            self.basis = Basis(summary.rows, summary.over_rows(spectra.scales[index].diag()[:rank].to(self.dtype)))
        else:
            self.basis = Basis(summary.rows, summary.over_rows(spectra.mixes[index, :rank]))
        if self.settings.basis == "random":
            self.basis = Basis(self._random_directions()[:rank])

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
        return basis.nbytes + self.summary.nbytes() + (self._mean.nbytes() if self._mean else 0)

    def state_dict(self) -> dict[str, Any]:
        rows, mix = self.basis
        is_shared = isinstance(self.summary, Sketch) and rows is self.summary.rows
        return {
            "summary": self.summary.state_dict(),
            "mean": self._mean.state_dict() if self._mean else None,
            "basis": None if is_shared else rows.clone(),
            "mix": mix,
            "pending": self._pending,
            "seed": self.seed,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a space of the same shape and settings."""
        self.summary.load_state_dict(state["summary"])
        if self._mean:
            self._mean.load_state_dict(state["mean"])
        rows, mix = (
            None if state[key] is None else state[key].to(self.basis.rows, copy=True) for key in ("basis", "mix")
        )
        self.basis = Basis(cast(Sketch, self.summary).rows if rows is None else rows, mix)
        self._pending, self.seed, self._random_frame = state["pending"], state["seed"], None
        refresh_all([self] if self.is_due else [])


class _Spectra:
    """The eigenpairs of a batch of moment matrices."""

    def __init__(self, moments: Tensor) -> None:
        self.energies, self.vectors = eigenpairs(moments)
        self.listed_energies = self.energies.tolist()
        # A Gram eigenvector combines the rows into a vector whose squared length is its eigenvalue.
        self.scales = self.energies.rsqrt()
        self.mixes = (self.vectors * self.scales[..., None]).to(moments.dtype, memory_format=torch.contiguous_format)


def add_all(spaces: list[GradientSpace], gradients: list[Tensor]) -> None:
    """Give each space its gradient of one step. If any of them is not finite, the whole step is distrusted."""
    flat = (gradient if gradient.ndim == 1 else gradient.reshape(-1) for gradient in gradients)
    energies = _to_host([vector.dot(vector) for vector in flat])
    if all(energy < space.most_energy for space, energy in zip(spaces, energies, strict=True)):  # NaN is not less
        for space, gradient, energy in zip(spaces, gradients, energies, strict=True):
            if space.limit and energy > space.least_energy:
                space._add(gradient)


def _to_host(scalars: list[Tensor]) -> list[float]:
    """Wait for an accelerator once, and not once for each value."""
    if all(scalar.is_cpu for scalar in scalars):
        return [scalar.item() for scalar in scalars]
    return torch.stack([scalar.to(scalars[0].device) for scalar in scalars]).tolist()


def refresh_all(spaces: Iterable[GradientSpace]) -> None:
    """Update the basis of each space that has news, with one eigendecomposition call for all that are alike."""
    batches = defaultdict(list)
    for space in spaces:
        if not space._pending:
            continue
        space._pending = 0
        if isinstance(space.summary, Window):
            space.basis = span(space.summary.rows)
        else:
            moments = space.summary.moments()
            batches[moments.shape, moments.dtype, moments.device].append((space, moments))
    for batch in batches.values():
        spectra = _Spectra(torch.stack([moments for _, moments in batch]))
        for index, (space, _) in enumerate(batch):
            space._adopt(spectra, index)
