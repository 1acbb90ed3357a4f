"""Which units an optimizer's parameters form, as parameters join and leave its groups."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain
from operator import is_
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ogl.settings import Settings
from ogl.units import Unit, partition


class Roster:
    """The protected units, in the order that a roster built afresh would have, so that either loads the other's state.

    Without `operations`, every parameter is protected.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        operations: Iterable[Iterable[Tensor]] | None,
        settings: Settings,
        by_task: bool,
        seed: int,
    ) -> None:
        self.optimizer, self.settings, self.by_task = optimizer, settings, by_task
        held = self._parameters()
        self._operations = None if operations is None else _checked(operations, set(held))
        self._seeds = torch.Generator().manual_seed(seed).get_state()
        # A unit outlives its parameters' stay in the optimizer, since a frozen layer or a task's head may come back.
        self._made: dict[tuple[Tensor, ...], Unit] = {}
        self._arrange(held)

    def _parameters(self) -> list[Tensor]:
        return list(chain.from_iterable(group["params"] for group in self.optimizer.param_groups))

    @property
    def _protects_all(self) -> bool:
        return self._operations is None or self.settings.scope == "all"

    def current(self) -> list[Unit]:
        """The units of what the optimizer holds now. Its groups are plain lists, which change without notice."""
        held = self._parameters()
        if len(held) != len(self._held) or not all(map(is_, held, self._held)):
            self._refuse_replaced_operations(set(held))
            self._arrange(held)
        return self._current

    def every_unit(self) -> Iterable[Unit]:
        """Also those whose parameters have left the optimizer."""
        return self._made.values()

    def _refuse_replaced_operations(self, held: set[Tensor]) -> None:
        has_left = any(parameter not in held for unit in self._current for parameter in unit.parameters)
        listed = chain.from_iterable(self._operations or [])
        if has_left and not self._protects_all and held.difference(self._held, listed):
            raise ValueError(
                "parameters of `operations` were replaced in the optimizer by others, which would train unprotected: "
                "build OGL with scope='all', or build it again with the new `operations`"
            )

    def _arrange(self, held: list[Tensor]) -> None:
        present = dict.fromkeys(held)
        units = []
        for members in partition(present if self._protects_all else [], self._operations or [], self.settings):
            are_held = [member in present for member in members]
            if all(are_held):
                units.append(self._unit(members))
            elif any(are_held):
                raise ValueError(
                    "part of an operation has left the optimizer, but with unit='operation' its parameters share one "
                    "space: keep or remove them together, or use unit='tensor'"
                )
        self._held, self._current = held, units

    def _unit(self, members: list[Tensor]) -> Unit:
        key = tuple(members)
        if key not in self._made:
            generator = torch.Generator().set_state(self._seeds.cpu())
            seed = int(torch.randint(2**62, (), generator=generator, device="cpu"))
            self._made[key] = Unit(members, self.settings, self.by_task, seed)
            self._seeds = generator.get_state()
        return self._made[key]

    def with_settings(self, settings: Settings) -> "Roster":
        """This roster if it has those settings, and else one with empty spaces."""
        if settings == self.settings:
            return self
        return Roster(self.optimizer, self._operations, settings, self.by_task, seed=0)

    def _signature(self) -> dict[str, Any]:
        """What must match for a saved state to mean the same here."""
        shapes = [[list(parameter.shape) for parameter in unit.parameters] for unit in self.current()]
        return {**asdict(self.settings), "by_task": self.by_task, "shapes": shapes}

    def state_dict(self) -> dict[str, Any]:
        units = [unit.state_dict() for unit in self.current()]
        return {"signature": self._signature(), "seeds": self._seeds, "units": units}

    def refuse_foreign(self, state: dict[str, Any]) -> None:
        for name, value in self._signature().items():
            saved = state["signature"].get(name)
            if saved != value:
                cause = (
                    "protected parameters of other shapes" if name == "shapes" else f"{name}={saved!r}, not {value!r}"
                )
                raise ValueError(f"the state dict was saved with {cause}: build the model and OGL as they were then")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for unit, saved in zip(self.current(), state["units"], strict=True):
            unit.load_state_dict(saved)
        self._seeds = state["seeds"]


def _checked(operations: Iterable[Iterable[Tensor]], unclaimed: set[Tensor]) -> list[list[Tensor]]:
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
