"""What a trained supernet, or its sampler, says of an architecture."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from torch import Tensor

from methods.contract import Path
from methods.ranking import Ranker


class _Inherited(Ranker):
    needs = "a supernet"

    def score(self, path: Path) -> float:
        return self.scores([path])[0]

    def scores(self, paths: Sequence[Path]) -> np.ndarray:
        return self.context.inherited(self.section, paths)


class Accuracy(_Inherited):
    """Takes the validation accuracy with the supernet's weights."""

    section = "accuracy"


class Loss(_Inherited):
    """Takes the validation loss with the supernet's weights."""

    section = "loss"


class Probe(_Inherited):
    """Takes the error of a linear probe on the features that the supernet's weights give."""

    section = "probe"


class Smoothed(_Inherited):
    """Regresses the loss and the probe's error over neighbouring architectures."""

    section = "smoothed"


class Gates(Ranker):
    """Multiplies the learned gates of an architecture's operations."""

    needs = "gates"

    def score(self, path: Path) -> float:
        """As a logarithm, since a product over many edges would underflow."""
        gates, edges = cast(Tensor, self.context.gates()), list(self.context.space.edges_of(path))
        return gates[edges, [path[edge] for edge in edges]].double().log().sum().item()
