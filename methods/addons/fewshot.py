"""Few-shot architecture search: several supernets, each for a share of the space."""

from typing import Any

import torch
from torch import Tensor

from methods.contract import AddOn, Step
from methods.errors import UserError
from methods.settings import Range, Settings, setting


class FewShotSettings(Settings):
    edge: int = setting(0, "the edge whose operations each get a supernet", ge=0, miniature=1)
    split: float = setting(0.2, "share of the run before the split", ge=0, lt=1, tune=Range(0.0, 0.8), miniature=0.5)


class FewShot(AddOn):
    """Copies the supernet for each operation of one edge, and trains and scores an architecture in its own copy.

    The steps are shared out among the copies, so the run costs what it does without them.
    """

    paper = "Zhao et al. 2021"
    Settings = FewShotSettings
    suits = ("one path",)

    def setup(self) -> None:
        if self.settings.edge >= len(self.context.space.choices):
            raise UserError(f"fewshot.edge must be below {len(self.context.space.choices)}, the number of edges.")
        self.copies: list[list[Tensor]] = []
        self.current = 0
        """The copy that is in the supernet. Its entry in `copies` is out of date."""
        supernet: Any = self.context.supernet
        supernet.register_forward_pre_hook(self._switch, with_kwargs=True)

    def _live(self) -> list[Tensor]:
        weights, state = list(self.context.supernet.parameters()), self.context.optimizer.state
        return [*(weight.data for weight in weights), *(state[weight]["momentum_buffer"] for weight in weights)]

    def _switch(self, supernet: Any, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        arguments = dict(zip(("images", "route", "chosen"), given, strict=False)) | named
        path = arguments.get("chosen") if isinstance(arguments["route"], Tensor) else arguments["route"]
        if self.copies and path is not None and path[self.settings.edge] != self.current:
            live = self._live()
            torch._foreach_copy_(self.copies[self.current], live)
            self.current = int(path[self.settings.edge])
            torch._foreach_copy_(live, self.copies[self.current])

    def after_backward(self, step: Step) -> None:
        if len(step.logits) > 1:
            raise UserError("fewshot needs one path in a step, and another add-on adds more")

    def after_step(self, step: Step) -> None:
        if not self.copies and self.context.step + 1 >= self.settings.split * self.context.steps:
            count = self.context.space.choices[self.settings.edge]
            self.copies = [[each.clone() for each in self._live()] for _ in range(count)]

    def end_turn(self) -> None:
        """The harness resets momentum between turns, but it sees only the current copy's."""
        for copy in self.copies:
            torch._foreach_zero_(copy[len(copy) // 2 :])
