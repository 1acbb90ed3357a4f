"""Search with a differentiable architecture sampler."""

import torch
from torch import Tensor

from methods.contract import Batch, Route
from methods.samplers.logits import LogitSampler, LogitSettings
from methods.settings import Range, setting


class GDASSettings(LogitSettings):
    first_temperature: float = setting(10.0, "Gumbel temperature at the first step", gt=0, tune=Range(1.0, 10.0))
    last_temperature: float = setting(0.1, "Gumbel temperature at the last step", gt=0, tune=Range(0.1, 1.0, log=True))


class GDAS(LogitSampler):
    """Trains a hard Gumbel sample, whose straight-through gradient trains the logits, and picks the largest logits."""

    paper = "Dong and Yang 2019"
    Settings = GDASSettings

    @property
    def temperature(self) -> float:
        first, last = self.settings.first_temperature, self.settings.last_temperature
        return first + (last - first) * min(self.context.progress, 1)

    def noisy_logits(self) -> Tensor:
        noise = torch.tensor(self.rng.gumbel(size=self.logits.shape), dtype=self.logits.dtype)
        return self.masked_logits() + noise.to(self.logits.device, non_blocking=True)

    def draw(self) -> list[Route]:
        # One-hot gates give the weights the gradient of the plain path, which is cheaper unless it is waited for.
        chosen = self.noisy_logits().argmax(1)
        return [self._one_hot(chosen).bool() if self._keeps_path_on_device else tuple(chosen.tolist())]

    @property
    def _keeps_path_on_device(self) -> bool:
        """A subclass's hooks may read the path."""
        return self.context.takes_one_hot and type(self) is GDAS

    def _one_hot(self, chosen: Tensor) -> Tensor:
        return torch.zeros_like(self.logits).scatter_(1, chosen[:, None], 1)

    def architecture_loss(self, batch: Batch) -> Tensor:
        noisy = self.noisy_logits()
        soft, chosen = (noisy / self.temperature).softmax(1), noisy.argmax(1)
        hard = self._one_hot(chosen) + (soft - soft.detach())
        return self.context.loss(batch, hard, chosen if self._keeps_path_on_device else tuple(chosen.tolist()))

    def diagnostics(self) -> dict[str, float]:
        return super().diagnostics() | {"temperature": self.temperature}
