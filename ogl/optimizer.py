"""The optimizer wrapper."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ogl.move import Move
from ogl.projection import plain_arithmetic
from ogl.settings import Settings
from ogl.space import GradientSpace, add_all, refresh_all
from ogl.units import Unit, partition


class OGL(Optimizer):
    """Wrap an optimizer so that its steps are orthogonal to the leading directions of earlier gradients.

    Orthogonal Gradient Learning (Ma et al., IEEE Transactions on Computers 74(5), 2025). For each protected unit, with
    the optimizer's update `u` and an orthonormal basis `B` of the unit's earlier gradients:

        w <- w + u - B Bᵀ u,    and then the new gradient joins the space.

    Args:
        optimizer: any torch optimizer. Its parameter groups and state are shared with the wrapper.
        operations: one list of parameters for each operation to protect. By default each parameter is one.
        by_task: keep the bases fixed, and let the recorded gradients join them at `end_task()`.
        seed: for `basis="random"`. The global generator is never used.
        settings: the fields of `ogl.Settings`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        *,
        operations: Iterable[Iterable[Tensor]] | None = None,
        by_task: bool = False,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"OGL wraps an optimizer, not a {type(optimizer).__name__}: pass, say, torch.optim.SGD(...)"
            )
        self.optimizer, self.by_task, self.settings = optimizer, by_task, Settings(**settings)
        self._seeds = torch.Generator().manual_seed(seed)
        self._protects_all = operations is None or self.settings.scope == "all"
        self._units: list[Unit] = []
        self._moves: list[Move] = []
        self._steps = 0
        self._known_groups = 0
        self._protect_new_groups([] if operations is None else self._checked(operations))
        # This sets up the hooks, where `Optimizer.__init__` would also make parameter groups of its own.
        super().__setstate__({})

    # Looked up on each use, because the wrapped optimizer replaces these objects when it loads a state.
    param_groups = property(
        lambda self: self.optimizer.param_groups, lambda self, groups: setattr(self.optimizer, "param_groups", groups)
    )
    state = property(lambda self: self.optimizer.state, lambda self, state: setattr(self.optimizer, "state", state))
    defaults = property(lambda self: self.optimizer.defaults)

    def _checked(self, operations: Iterable[Iterable[Tensor]]) -> list[list[Tensor]]:
        unclaimed = {parameter for group in self.param_groups for parameter in group["params"]}
        checked = []
        for index, operation in enumerate(operations):
            if isinstance(operation, Tensor):
                raise ValueError(f"operations[{index}] is a tensor: pass a list of parameters for each operation")
            checked.append(list(operation))
            for parameter in checked[-1]:
                if parameter not in unclaimed:
                    raise ValueError(
                        f"operations[{index}] has a parameter that is listed twice or that the optimizer does not "
                        "hold: list each of the optimizer's parameters at most once"
                    )
                unclaimed.remove(parameter)
        return checked

    def _protect_new_groups(self, operations: list[list[Tensor]]) -> None:
        groups = self.param_groups[self._known_groups :] if self._protects_all else []
        parameters = [parameter for group in groups for parameter in group["params"]]
        for members in partition(parameters, operations, self.settings):
            seed = int(torch.randint(2**62, (), generator=self._seeds, device="cpu"))
            self._units.append(Unit(members, self.settings, self.by_task, seed))
        self._known_groups = len(self.param_groups)

    def _current_units(self) -> list[Unit]:
        """Groups may have been added since, also straight to the wrapped optimizer."""
        if self._known_groups != len(self.param_groups):
            self._protect_new_groups([])
        return self._units

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.optimizer.add_param_group(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Step the wrapped optimizer, keep the step out of the spaces, and record the gradients."""
        self._moves = []
        if closure is None:
            self._begin(self._copy_weights(unit for unit in self._current_units() if unit.has_gradient()))
            loss = self.optimizer.step()
        else:
            loss = self.optimizer.step(self._observed(closure))
        with plain_arithmetic():
            refresh_all(self._finish_moves())
        self._steps += 1
        return loss

    def _finish_moves(self) -> Iterator[GradientSpace]:
        """Yield each space that is due as soon as its update is corrected, while its rows are still in the cache."""
        for move in self._moves:
            move.correct_update()
            if move.unit.space.is_due:
                yield move.unit.space

    @plain_arithmetic()
    def _copy_weights(self, units: Iterable[Unit]) -> dict[Unit, Tensor]:
        return {unit: unit.read(unit.parameters).clone() for unit in units}

    @plain_arithmetic()
    def _begin(self, starts: dict[Unit, Tensor]) -> None:
        """Record now, since an optimizer may overwrite gradients. The bases change only after the step."""
        strength = self.settings.strength if self._steps >= self.settings.warmup else 0.0
        self._moves = [Move(unit, start, self.settings, strength) for unit, start in starts.items()]
        add_all([unit.space for unit in starts], [unit.read(unit.gradients()) for unit in starts])
        self._correct_gradients()

    def _correct_gradients(self) -> None:
        if self.settings.apply == "gradient":
            for move in self._moves:
                move.correct_gradient()

    def _observed(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """An optimizer may evaluate the closure many times in a step. The first gradient is the one recorded."""
        starts = self._copy_weights(self._current_units())

        def evaluate() -> Any:
            loss = closure()
            if self._moves:
                with plain_arithmetic():
                    self._correct_gradients()
            else:
                self._begin({unit: start for unit, start in starts.items() if unit.has_gradient()})
            return loss

        return evaluate

    @plain_arithmetic()
    def end_task(self) -> None:
        """Protect all that was recorded so far. Without `by_task`, this only brings the next refresh forward."""
        refresh_all(unit.space for unit in self._units)

    @plain_arithmetic()
    def basis(self, parameter: Tensor) -> Tensor:
        """The directions that the next step of this parameter avoids, stacked along the first dimension.

        Each has the parameter's shape, or one filter's with `unit="filter"`. With `unit="operation"` each is this
        parameter's piece of a longer direction.
        """
        for unit in self._current_units():
            if any(member is parameter for member in unit.parameters):
                return unit.directions(parameter)
        raise ValueError("this parameter has no gradient space: check `operations`, `scope` and `vectors`")

    @plain_arithmetic()
    def diagnostics(self) -> dict[str, float]:
        """Figures on the protected units that the latest step moved. Read them before the weights change again.

        `rank` and `free_dimensions` are means over those units' spaces, frozen vectors aside. `removed_share` is
        1 - |kept| / |proposed|, `overlap` is |applied step inside the spaces| / |applied step|, and `state_bytes`
        counts all spaces.
        """
        energies = [move.energies() for move in self._moves] or [[0.0] * 4]
        proposed, kept, applied, inside = (math.sqrt(sum(column)) for column in zip(*energies, strict=True))
        projected = [move for move in self._moves if not move.unit.freezes]
        return {
            "rank": fmean([move.basis.rank for move in projected] or [0]),
            "free_dimensions": fmean([move.unit.shape[-1] - move.basis.rank for move in projected] or [0]),
            "removed_share": 1 - kept / proposed if proposed else 0.0,
            "overlap": inside / applied if applied else 0.0,
            "state_bytes": float(sum(unit.space.nbytes() for unit in self._units)),
        }

    def _signature(self) -> dict[str, Any]:
        """What must match for a saved state to mean the same here."""
        shapes = [[list(parameter.shape) for parameter in unit.parameters] for unit in self._current_units()]
        return {**asdict(self.settings), "by_task": self.by_task, "shapes": shapes}

    def state_dict(self) -> dict[str, Any]:
        """The wrapped optimizer's state dict, with the spaces under the key "ogl"."""
        own = {"signature": self._signature(), "steps": self._steps, "seeds": self._seeds.get_state()}
        return {**self.optimizer.state_dict(), "ogl": {**own, "units": [unit.state_dict() for unit in self._units]}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume bit for bit. A state of other shapes or settings is refused before anything changes."""
        if "ogl" not in state_dict:
            raise ValueError("this state dict has no gradient spaces: load it into the wrapped optimizer instead")
        own = state_dict["ogl"]
        for name, value in self._signature().items():
            saved = own["signature"].get(name)
            if saved != value:
                cause = (
                    "protected parameters of other shapes" if name == "shapes" else f"{name}={saved!r}, not {value!r}"
                )
                raise ValueError(f"the state dict was saved with {cause}: build the model and OGL as they were then")
        self.optimizer.load_state_dict({key: value for key, value in state_dict.items() if key != "ogl"})
        for unit, state in zip(self._units, own["units"], strict=True):
            unit.load_state_dict(state)
        self._seeds.set_state(own["seeds"].cpu())
        self._steps, self._moves = own["steps"], []

    def __getstate__(self) -> dict[str, Any]:
        # A scheduler puts its own `step` on the instance, which is bound to this object and not to a copy.
        return {**{name: value for name, value in vars(self).items() if name != "step"}, "_moves": []}
