"""The parts of a retraining recipe that act inside the network."""

from typing import cast

from torch import Tensor
from torch.nn import functional

from bench.spaces.drop_path import DropPath
from bench.spaces.standalone import Standalone
from methods.contract import AddOn, Batch, Route, Term


class Regularisers(AddOn):
    """Raises drop-path linearly from 0, and adds the auxiliary head's loss. Its settings are the `train` section."""

    def setup(self) -> None:
        self.supernet = cast(Standalone, self.context.supernet)
        self.drops = [module for module in self.supernet.modules() if isinstance(module, DropPath)]

    def reweigh(self, terms: list[Term]) -> list[Term]:
        for drop in self.drops:
            drop.chance = self.settings.drop_path * self.context.progress
        return terms

    def extra_loss(self, batch: Batch, route: Route, logits: Tensor) -> Tensor | None:
        auxiliary, self.supernet.auxiliary_logits = self.supernet.auxiliary_logits, None
        return (
            None if auxiliary is None else self.settings.auxiliary * functional.cross_entropy(auxiliary, batch.labels)
        )
