"""OGL's usual rule for many units at once, in tensors of fixed shape and address.

No step reads a value on the host or takes a branch, so a GPU can replay it as one graph. Ranks, folds and idle units
are masks here, where `ogl.space` decides them one unit at a time.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

from ogl.jacobi import LARGEST, Jacobi
from ogl.settings import Settings
from ogl.summaries import Sketch, eigenpairs
from ogl.units import Unit

_USUAL = ("energy", "unit", "basis", "apply", "record", "decay", "center", "refresh", "control")


def is_stackable(unit: Unit) -> bool:
    space, usual = unit.space, Settings()
    is_usual = all(getattr(space.settings, name) == getattr(usual, name) for name in _USUAL) and not space.by_task
    is_small = isinstance(space.summary, Sketch) and space.summary.capacity <= LARGEST
    return is_usual and is_small and not unit.freezes and unit.is_viewable(unit.parameters[0])


class _Stack:
    """The units whose vectors have one length. Each tensor has a unit in each place of its first axis."""

    def __init__(self, units: Sequence[Unit], flats: Tensor) -> None:
        self.units, self.space = units, units[0].space
        self.sketch = cast(Sketch, self.space.summary)
        self.start, self.now, self.gradient = flats.view(3, len(units), 1, -1)
        self.rows = flats.new_zeros(len(units), self.sketch.capacity, self.space.shape[0])
        self.used = flats.new_zeros(len(units), 1, dtype=torch.long)
        self.figures = flats.new_zeros(len(units), 4)
        """Of the latest step: the rank, and the norms of the proposed step, the applied one, and its part inside."""
        self.places = torch.arange(self.sketch.capacity).to(flats.device)
        self.identity = torch.eye(self.sketch.capacity, dtype=flats.dtype).to(flats.device)

    def project(self, energies: Tensor, vectors: Tensor, strength: Tensor) -> None:
        is_used = (self.places < self.space.limit) & (energies > self.space.noise * energies[:, :1])
        mix = (vectors * torch.where(is_used, energies.rsqrt(), 0)[..., None]).to(self.rows.dtype)

        def coordinates(step: Tensor) -> Tensor:
            return step.bmm(self.rows.mT).bmm(mix.mT)

        proposed = self.now - self.start
        self.now.baddbmm_((strength * coordinates(proposed)).bmm(mix), self.rows, alpha=-1)
        applied = self.now - self.start
        norms = [each.norm(dim=2) for each in (proposed, applied, coordinates(applied))]
        torch.cat([is_used.sum(1, keepdim=True, dtype=mix.dtype), *norms], 1, out=self.figures)

    def record(self, vectors: Tensor, is_news: Tensor) -> None:
        """A sketch that the last step filled is folded first."""
        is_full = self.used == self.sketch.capacity
        folding = (vectors * (self.places < self.sketch.keep)[:, None]).to(self.rows.dtype)
        rows = torch.where(is_full[..., None], folding, self.identity).bmm(self.rows)
        self.used.masked_fill_(is_full, self.sketch.keep)
        torch.where(((self.places == self.used) & is_news)[..., None], self.gradient, rows, out=self.rows)
        self.used += is_news


class Stacks:
    """It takes the units' sketches over. A step is `decompose`, `read`, the optimizer's step, and `correct`."""

    def __init__(self, units: Sequence[Unit]) -> None:
        by_length = defaultdict(list)
        for unit in units:
            by_length[unit.shape[0]].append(unit)
        first = units[0].parameters[0]
        self.flats = first.new_zeros(3, sum(unit.shape[0] for unit in units))
        pieces = self.flats.split([length * len(alike) for length, alike in by_length.items()], 1)
        self.stacks = [_Stack(alike, piece) for alike, piece in zip(by_length.values(), pieces, strict=True)]
        self.places = {unit: (stack, at) for stack in self.stacks for at, unit in enumerate(stack.units)}
        self.weights = [unit.parameters[0].detach() for unit in self.places]
        self.starts, self.nows, self.gradients = (
            [
                getattr(stack, name)[at].as_strided(weight.shape, weight.stride())
                for weight, (stack, at) in zip(self.weights, self.places.values(), strict=True)
            ]
            for name in ("start", "now", "gradient")
        )
        self.strength = first.new_zeros(())
        self.jacobi = Jacobi(max(stack.sketch.capacity for stack in self.stacks), first.device)
        self.energies = first.new_zeros(len(units), self.jacobi.size, dtype=torch.float64)
        self.vectors = self.energies.new_zeros(*self.energies.shape, self.jacobi.size)
        self.parameters = [unit.parameters[0] for unit in self.places]
        self.moved: list[bool] = []

    def decompose(self, *, may_wait: bool = False) -> None:
        """It reads only the sketches. Where it `may_wait`, one call of the library replaces a thousand products."""
        grams = [stack.rows.bmm(stack.rows.mT) for stack in self.stacks]
        padded = torch.cat([functional.pad(gram, (0, self.jacobi.size - gram.shape[1]) * 2) for gram in grams])
        energies, vectors = (eigenpairs if may_wait else self.jacobi)(padded)
        self.energies.copy_(energies)
        self.vectors.copy_(vectors)

    def read(self, strength: float) -> None:
        gradients = [parameter.grad for parameter in self.parameters]
        self.moved = [gradient is not None for gradient in gradients]
        self.strength.fill_(strength)
        self.flats[2].zero_()
        torch._foreach_copy_(self.starts, self.weights)
        if found := [
            gradient.to_dense() if gradient.is_sparse else gradient for gradient in gradients if gradient is not None
        ]:
            torch._foreach_copy_(list(compress(self.gradients, self.moved)), found)

    def correct(self) -> None:
        torch._foreach_copy_(self.nows, self.weights)
        counts = [len(stack.units) for stack in self.stacks]
        spectra = self.energies.split(counts), self.vectors.split(counts)
        sizes = [stack.gradient.square().sum(2) for stack in self.stacks]
        is_trusted = (torch.cat(sizes) < self.stacks[0].space.most_energy).all()
        for stack, size, energies, vectors in zip(self.stacks, sizes, *spectra, strict=True):
            capacity = stack.sketch.capacity
            stack.project(energies[:, :capacity], vectors[:, :capacity, :capacity], self.strength)
            stack.record(vectors[:, :capacity, :capacity], is_trusted & (size > stack.space.least_energy))
        torch._foreach_copy_(self.weights, self.nows)

    def figures(self) -> list[tuple[Unit, list[float]]]:
        listed = {stack: stack.figures.tolist() for stack in self.stacks}
        return [(unit, listed[stack][at]) for unit, (stack, at) in compress(self.places.items(), self.moved)]

    def nbytes(self) -> int:
        return sum(stack.rows.nbytes for stack in self.stacks)

    def save(self, unit: Unit, space: dict[str, Any]) -> None:
        """Fill the state of an empty space, so that plain `OGL` can go on from it too."""
        stack, at = self.places[unit]
        rows = stack.rows[at, : int(stack.used[at])].clone()
        space["summary"] |= {"rows": rows, "gram": torch.zeros_like(stack.identity)}
        space["pending"] = int(len(rows) > 0)

    def load(self, unit: Unit, space: dict[str, Any]) -> None:
        (stack, at), rows = self.places[unit], space["summary"]["rows"]
        stack.rows[at].zero_()[: len(rows)].copy_(rows)
        stack.used[at].fill_(len(rows))
