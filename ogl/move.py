"""What one optimizer step does to one unit."""

import torch
from torch import Tensor

from ogl.settings import Settings
from ogl.units import Unit


class Move:
    """A unit's weights before a step, and the basis that the step must stay clear of."""

    def __init__(self, unit: Unit, start: Tensor, settings: Settings, strength: float) -> None:
        self.unit, self.start, self.settings = unit, start, settings
        self.basis = unit.movable_basis()
        self.strength = strength if self.basis.rank else 0.0
        self._proposed: Tensor | None = None
        self._kept_gradient: Tensor | None = None
        self._norms: Tensor | None = None

    def correct_gradient(self) -> None:
        if not self.strength or self.unit.freezes:
            return
        if any(parameter.grad is not None and parameter.grad.is_sparse for parameter in self.unit.parameters):
            raise ValueError("a projected gradient is dense, and this one is sparse: use apply='update'")
        gradients = self.unit.gradients()
        vectors = self.unit.read(gradients)
        self._proposed = vectors.clone()
        self._remove_overlap(vectors, self._proposed)
        # The optimizer or `zero_grad` may overwrite the gradient before the diagnostics are read.
        self._kept_gradient = vectors.clone()
        self.unit.write(gradients, vectors)

    def correct_update(self) -> None:
        if not self.strength or (self.settings.apply == "gradient" and not self.unit.freezes):
            return
        weights = self.unit.read(self.unit.parameters)
        self._proposed = weights - self.start
        if not self.unit.freezes:
            self._remove_overlap(weights, self._proposed)
        elif self.strength == 1:
            weights.copy_(self.start)
        else:
            weights.lerp_(self.start, self.strength)
        self.unit.write(self.unit.parameters, weights)

    def _remove_overlap(self, target: Tensor, step: Tensor) -> None:
        if self.settings.control == "off":
            self.basis.subtract_inside(target, step, self.strength)
        else:
            projected = torch.sub(step, self.basis.inside(step), alpha=self.strength)
            length = step.norm()
            target.addcmul_(step, torch.where(length > 0, projected.norm() / length - 1, 0))

    def measure(self) -> Tensor:
        """Call it before the basis is overwritten."""
        if self._norms is None:
            applied = self.unit.read(self.unit.parameters) - self.start
            proposed = applied if self._proposed is None else self._proposed
            kept = applied if self._kept_gradient is None else self._kept_gradient
            self._norms = torch.stack([part.norm() for part in (proposed, kept, applied, self.basis.inside(applied))])
        return self._norms

    def energies(self) -> list[float]:
        """Squared norms of: what was proposed, what was kept of it, the applied step, and its part in the space."""
        return self.measure().double().square().tolist()
