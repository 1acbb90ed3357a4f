"""The general supernet, with quicker scoring: architectures that begin alike share that part of the pass."""

from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from bench.spaces.modular import Choice, ModularSupernet, precision_of
from bench.spaces.space import Architecture
from bench.spaces.supernet import Evaluator, Outputs


class MacroSupernet(ModularSupernet):
    def evaluator(
        self, batches: Sequence[Tensor], calibration: Tensor | None, *, stacked: bool, compiled: bool
    ) -> Evaluator:
        return PrefixEvaluator(self, batches, calibration)


class PrefixEvaluator(Evaluator):
    supernet: MacroSupernet

    def __call__(self, block: Sequence[Architecture], pulse: Callable[[], None]) -> list[Outputs]:
        if self.calibration is not None or self.supernet.is_altered():
            return super().__call__(block, pulse)
        by_batch = []
        with self.supernet.evaluating():
            # The block sees one batch after another, so that only that batch's activations are kept.
            for images in self.batches:
                with precision_of(images) as wide:
                    by_batch.append(self._shared(block, images, wide))
                pulse()
        return [Outputs(*map(torch.cat, zip(*each, strict=True))) for each in zip(*by_batch, strict=True)]

    def _shared(self, block: Sequence[Architecture], images: Tensor, wide: torch.dtype) -> list[Outputs]:
        *layers, classifier = cast(nn.Sequential, self.supernet.network)
        choices = [layer for layer in layers if isinstance(layer, Choice)]
        head = nn.Sequential(*layers[layers.index(choices[-1]) + 1 :])
        after: dict[Architecture, Tensor] = {(): nn.Sequential(*layers[: layers.index(choices[0])])(images)}
        found = []
        for path in block:
            after = _extended(after, path, choices)
            features = head(after[path])
            found.append(Outputs(features, classifier(features).to(wide)))
        return found


def _extended(
    known: dict[Architecture, Tensor], path: Architecture, choices: Sequence[Choice]
) -> dict[Architecture, Tensor]:
    """The activation after each beginning of this path, and of no other."""
    after = {start: x for start, x in known.items() if start == path[: len(start)]}
    for edge in range(len(after) - 1, len(path)):
        after[path[: edge + 1]] = choices[edge].options[path[edge]](after[path[:edge]])
    return after
