"""Importance sampling of paths and data."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from methods.contract import Judge, Path, Route, Sampler, Step
from methods.errors import require_finite
from methods.selection import EvolutionSettings, evolve


class PADA(Sampler):
    """Draws operations and images by their gradient norms in the last epoch, and picks by evolution.

    Both distributions are mixed with the uniform one, whose share falls from 1 to 0 over the run.
    """

    paper = "Lu et al. 2023"
    Settings = EvolutionSettings
    by_edge = True

    def setup(self) -> None:
        self.chances = [np.full(count, 1 / count) for count in self.context.space.choices]
        # Kept on the device until the epoch ends, so that no step waits for a GPU.
        self.operation_norms: list[tuple[np.ndarray, Tensor]] = []
        self.image_norms: list[tuple[np.ndarray, Tensor]] = []

    def order_images(self) -> np.ndarray | None:
        if not self.image_norms:
            return None
        choices, images = self.context.space.choices, self.context.train_images
        importance = _drain_means(self.operation_norms, len(choices) * max(choices)).reshape(len(choices), -1)
        self.chances = [self._mixed(row[:count]) for row, count in zip(importance, choices, strict=True)]
        return self.rng.choice(images, images, p=self._mixed(_drain_means(self.image_norms, images)))

    def _mixed(self, importance: np.ndarray) -> np.ndarray:
        share = min(self.context.step / self.context.steps, 1) if importance.any() else 0
        return share * importance / (importance.sum() or 1) + (1 - share) / len(importance)

    def draw(self) -> list[Route]:
        return [tuple(int(row.cumsum()[:-1].searchsorted(self.rng.random(), "right")) for row in self.chances)]

    def after_backward(self, step: Step) -> None:
        logits, width = step.logits[0], max(self.context.space.choices)
        errors = logits.softmax(1) - functional.one_hot(step.batch.labels, logits.shape[1])
        self.image_norms.append((step.batch.indices, errors.norm(dim=1)))

        norms = {}
        for edge, operation in enumerate(step.routes[0]):
            weights = self.context.supernet.operations.get((edge, int(operation)), ())
            if gradients := [weight.grad for weight in weights if weight.grad is not None]:
                norms[edge * width + operation] = torch.stack(torch._foreach_norm(gradients)).sum()
        if norms:
            self.operation_norms.append((np.array(list(norms)), torch.stack(list(norms.values()))))

    def pick(self, judge: Judge) -> Path:
        return evolve(self.settings, self.context.space, judge, self.rng)

    def diagnostics(self) -> dict[str, float]:
        return {"largest_chance": float(np.mean([row.max() for row in self.chances]))}


def _drain_means(records: list[tuple[np.ndarray, Tensor]], size: int) -> np.ndarray:
    """Empty a list of positions and their norms into the mean at each position. It is 0 where there was none."""
    if not records:
        return np.zeros(size)
    positions = np.concatenate([at for at, _ in records])
    norms = require_finite(torch.cat([norms for _, norms in records]).cpu(), "PA&DA's gradient norms")
    records.clear()
    return np.bincount(positions, norms.numpy(), size) / np.bincount(positions, minlength=size).clip(1)
