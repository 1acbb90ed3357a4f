"""The optimizer wrapper."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ogl.move import Move
from ogl.projection import plain_arithmetic
from ogl.roster import Roster
from ogl.settings import BY_TASK_DEFAULTS, Settings
from ogl.space import GradientSpace, add_all, refresh_all
from ogl.units import Unit


def _never_compiled[**P, R](method: Callable[P, R]) -> Callable[P, R]:
    """Ranks depend on the data, so `torch.compile` gets only the wrapped optimizer's step."""
    # torch.optim's own marker. Its first call loads the compiler, and until that is loaded nothing can be compiled.
    guarded = torch._disable_dynamo(method)

    @wraps(method)
    def call(*arguments: P.args, **named: P.kwargs) -> R:
        return (guarded if "torch._dynamo" in sys.modules else method)(*arguments, **named)

    return call


_TWO_FORMS = """OGL needs to know what to protect. Use one of:
    OGL(optimizer, by_task=True)             for tasks in sequence; call .end_task() after each task
    OGL(optimizer, operations=[[...], ...])  for a supernet, with one list of parameters for each operation"""


class OGL(Optimizer):
    """Wrap an optimizer so that its steps are orthogonal to the leading directions of earlier gradients.

    Orthogonal Gradient Learning (Ma et al., IEEE Transactions on Computers 74(5), 2025). For each protected unit, with
    the optimizer's update `u` and an orthonormal basis `B` of the unit's earlier gradients:

        w <- w + u - B Bᵀ u,    and then the new gradient joins the space.

    Give `by_task=True` for tasks in sequence, or `operations` for a supernet.

    Args:
        optimizer: any torch optimizer. Its parameter groups and state are shared with the wrapper.
        operations: one list of parameters for each operation to protect. Without it, each parameter is one.
        by_task: keep the bases fixed, and let the recorded gradients join them at `end_task()`. This also changes
            the defaults to `ogl.settings.BY_TASK_DEFAULTS`. If false, each gradient joins right after its step.
        seed: for `basis="random"`. The global generator is never used.
        settings: the fields of `ogl.Settings`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        *,
        operations: Iterable[Iterable[Tensor]] | None = None,
        by_task: bool | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"OGL wraps an optimizer, not a {type(optimizer).__name__}: pass, say, torch.optim.SGD(...)"
            )
        if operations is None and by_task is None:
            raise ValueError(_TWO_FORMS)
        self.optimizer, self.by_task = optimizer, bool(by_task)
        implied = {name: value for name, value in BY_TASK_DEFAULTS.items() if by_task and name not in settings}
        self._implied_settings = list(implied)
        self._roster = Roster(optimizer, operations, Settings(**implied, **settings), self.by_task, seed)
        self._moves: list[Move] = []
        self._steps = 0
        # This sets up the hooks, where `Optimizer.__init__` would also make parameter groups of its own.
        super().__setstate__({})

    # Looked up on each use, because the wrapped optimizer replaces these objects when it loads a state.
    param_groups = property(
        lambda self: self.optimizer.param_groups, lambda self, groups: setattr(self.optimizer, "param_groups", groups)
    )
    state = property(lambda self: self.optimizer.state, lambda self, state: setattr(self.optimizer, "state", state))
    defaults = property(lambda self: self.optimizer.defaults)

    @property
    def settings(self) -> Settings:
        return self._roster.settings

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.optimizer.add_param_group(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Step the wrapped optimizer, keep the step out of the spaces, and record the gradients."""
        if closure is None:
            self._before_step()
            loss = self.optimizer.step()
        else:
            loss = self.optimizer.step(self._observed(closure))
        self._after_step()
        return loss

    @_never_compiled
    @plain_arithmetic()
    def _before_step(self) -> None:
        self._moves = []
        self._begin({unit: unit.copy_weights() for unit in self._units() if unit.has_gradient()})

    def _units(self) -> list[Unit]:
        return self._roster.current()

    def _strength(self) -> float:
        return self.settings.strength if self._steps >= self.settings.warmup else 0.0

    @_never_compiled
    @plain_arithmetic()
    def _after_step(self) -> None:
        refresh_all(self._finish_moves())
        self._steps += 1

    def _finish_moves(self) -> Iterator[GradientSpace]:
        """Yield each space that is due as soon as its update is corrected, while its rows are still in the cache."""
        for move in self._moves:
            move.correct_update()
            if move.unit.space.is_due:
                if move.unit.space.overwrites_basis:
                    move.measure()
                yield move.unit.space

    def _begin(self, starts: dict[Unit, Tensor]) -> None:
        """Record now, since an optimizer may overwrite gradients. The bases change only after the step."""
        self._moves = [Move(unit, start, self.settings, self._strength()) for unit, start in starts.items()]
        add_all([unit.space for unit in starts], [unit.read(unit.gradients()) for unit in starts])
        self._correct_gradients()

    def _correct_gradients(self) -> None:
        if self.settings.apply == "gradient":
            for move in self._moves:
                move.correct_gradient()

    @_never_compiled
    @plain_arithmetic()
    def _observed(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """An optimizer may evaluate the closure many times in a step. The first gradient is the one recorded."""
        self._moves = []
        starts = {unit: unit.copy_weights() for unit in self._roster.current()}

        def evaluate() -> Any:
            loss = closure()
            self._after_closure(starts)
            return loss

        return evaluate

    @_never_compiled
    @plain_arithmetic()
    def _after_closure(self, starts: dict[Unit, Tensor]) -> None:
        if self._moves:
            self._correct_gradients()
        else:
            self._begin({unit: start for unit, start in starts.items() if unit.has_gradient()})

    @_never_compiled
    @plain_arithmetic()
    def end_task(self) -> None:
        """Protect all that was recorded so far. Without `by_task`, this only brings the next refresh forward."""
        refresh_all(unit.space for unit in self._roster.every_unit())

    @_never_compiled
    @plain_arithmetic()
    def basis(self, parameter: Tensor) -> Tensor:
        """The directions that the next step of this parameter avoids, stacked along the first dimension.

        Each has the parameter's shape, or one filter's with `unit="filter"`. With `unit="operation"` each is this
        parameter's piece of a longer direction.
        """
        for unit in self._roster.current():
            if any(member is parameter for member in unit.parameters):
                return unit.directions(parameter)
        raise ValueError("this parameter has no gradient space: check `operations`, `scope` and `vectors`")

    @_never_compiled
    @plain_arithmetic()
    def diagnostics(self) -> dict[str, float]:
        """Figures on the protected units that the latest step moved. Read them before the weights change again.

        `rank` and `free_dimensions` are means over those units' spaces, frozen vectors aside. `removed_share` is
        1 - |kept| / |proposed|, `overlap` is |applied step inside the spaces| / |applied step|, and `state_bytes`
        counts all spaces.
        """
        figures = self._figures()
        energies = [each for _, _, each in figures] or [[0.0] * 4]
        proposed, kept, applied, inside = (math.sqrt(sum(column)) for column in zip(*energies, strict=True))
        ranks = [(rank, unit.shape[-1] - rank) for unit, rank, _ in figures if not unit.freezes] or [(0, 0)]
        return {
            "rank": fmean(rank for rank, _ in ranks),
            "free_dimensions": fmean(free for _, free in ranks),
            "removed_share": 1 - kept / proposed if proposed else 0.0,
            "overlap": inside / applied if applied else 0.0,
            "state_bytes": float(self._nbytes()),
        }

    def _figures(self) -> list[tuple[Unit, int, list[float]]]:
        return [(move.unit, move.basis.rank, move.energies()) for move in self._moves]

    def _nbytes(self) -> int:
        return sum(unit.space.nbytes() for unit in self._roster.every_unit())

    @_never_compiled
    def state_dict(self) -> dict[str, Any]:
        """The wrapped optimizer's state dict, with the spaces under the key "ogl"."""
        for hook in self._optimizer_state_dict_pre_hooks.values():
            hook(self)
        state_dict = {**self.optimizer.state_dict(), "ogl": {**self._roster.state_dict(), "steps": self._steps}}
        return self._passed_through(self._optimizer_state_dict_post_hooks.values(), state_dict)

    @_never_compiled
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume bit for bit. A state of other shapes or settings is refused before anything changes.

        Settings that `by_task` chose give way to the saved ones, so that a run goes on as it began.
        """
        state_dict = self._passed_through(self._optimizer_load_state_dict_pre_hooks.values(), dict(state_dict))
        if "ogl" not in state_dict:
            raise ValueError("this state dict has no gradient spaces: load it into the wrapped optimizer instead")
        own = state_dict["ogl"]
        saved_settings = {name: own["signature"][name] for name in self._implied_settings}
        roster = self._roster.with_settings(replace(self.settings, **saved_settings))
        roster.refuse_foreign(own)
        self.optimizer.load_state_dict({key: value for key, value in state_dict.items() if key != "ogl"})
        roster.load_state_dict(own)
        self._roster, self._steps, self._moves = roster, own["steps"], []
        for hook in self._optimizer_load_state_dict_post_hooks.values():
            hook(self)

    def _passed_through(self, hooks: Iterable[Callable[..., Any]], state_dict: dict[str, Any]) -> dict[str, Any]:
        """Each hook may change the state dict in place, or return another."""
        for hook in hooks:
            if (returned := hook(self, state_dict)) is not None:
                state_dict = returned
        return state_dict

    def __getstate__(self) -> dict[str, Any]:
        """As with any torch optimizer, a copy has neither the hooks nor what a scheduler put on the instance."""
        kept = ("optimizer", "by_task", "_implied_settings", "_roster", "_steps")
        return {**{name: getattr(self, name) for name in kept}, "_moves": []}
