"""The form of the optimizer that suits a GPU."""

from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer

from ogl.ahead import Ahead
from ogl.optimizer import OGL
from ogl.projection import plain_arithmetic
from ogl.stacks import Stacks, is_stackable
from ogl.units import Unit

Work = Callable[[], None]


class StackedOGL(OGL):
    """Steps as `OGL` does and shares its state dicts, for parameters that stay in the optimizer and in place.

    Units with the usual settings are corrected all at once. With `capture`, which turns a function into the replay of
    its graph, that never waits for the device. It takes no closure, and `basis` does not see those units.
    """

    def __init__(self, optimizer: Optimizer, capture: Callable[[Work], Work] | None = None, **given: Any) -> None:
        super().__init__(optimizer, **given)
        units = [unit for unit in self._roster.current() if is_stackable(unit)]
        self._stacks = Stacks(units) if units else None
        self._ahead: Ahead | None = None
        if self._stacks and capture:
            with plain_arithmetic():
                # With no gradient and no strength yet, the capture's trial runs change nothing.
                decompose, self._correct = capture(self._stacks.decompose), capture(self._stacks.correct)
                # A long chain of tiny kernels, which can run beside the next forward and backward pass.
                self._ahead = Ahead(decompose, [self._stacks.energies, self._stacks.vectors])
                self._ahead.start()

    def step(self, closure: Any = None) -> Any:
        if closure is not None:
            raise ValueError("StackedOGL takes no closure: use OGL")
        if self._stacks is None:
            return super().step()
        with plain_arithmetic():
            self._stacks.read(self._strength())
        loss = super().step()
        with plain_arithmetic():
            if self._ahead:
                self._ahead.finish()
                self._correct()
                self._ahead.start()
            else:
                self._stacks.decompose(may_wait=True)
                self._stacks.correct()
        return loss

    def _units(self) -> list[Unit]:
        return [unit for unit in super()._units() if not (self._stacks and unit in self._stacks.places)]

    def _figures(self) -> list[tuple[Unit, int, list[float]]]:
        return super()._figures() + [
            (unit, int(rank), [proposed**2, applied**2, applied**2, inside**2])
            for unit, (rank, proposed, applied, inside) in (self._stacks.figures() if self._stacks else [])
        ]

    def _nbytes(self) -> int:
        return super()._nbytes() + (self._stacks.nbytes() if self._stacks else 0)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        for unit, saved in zip(self._roster.current(), state["ogl"]["units"], strict=True):
            if self._stacks and unit in self._stacks.places:
                self._stacks.save(unit, saved["space"])
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        empty = super().state_dict()["ogl"]["units"]
        self._roster.refuse_foreign(state_dict["ogl"])
        units = list(state_dict["ogl"]["units"])
        if self._ahead:
            self._ahead.finish()
        for at, unit in enumerate(self._roster.current()):
            if self._stacks and unit in self._stacks.places:
                self._stacks.load(unit, units[at]["space"])
                units[at] = empty[at]
        if self._ahead:
            with plain_arithmetic():
                self._ahead.start()
        super().load_state_dict(state_dict | {"ogl": state_dict["ogl"] | {"units": units}})
