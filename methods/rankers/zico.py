"""The inverse coefficient of variation of the gradients."""

import torch
from torch import Tensor
from torch.nn import functional

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker, images_setting
from methods.settings import Range, setting


class ZiCoSettings(NetworkSettings):
    images: int = images_setting(64, "images in a batch", Range(16, 128, log=True))
    batches: int = setting(2, "batches whose gradients are compared", ge=2, le=1000, miniature=2)


class ZiCo(Ranker):
    """Sums over the layers ln Σ (mean |g| / standard deviation of g), both taken across batches."""

    paper = "Li et al. 2023"
    Settings = ZiCoSettings

    def score(self, path: Path) -> float:
        network = self.networks.build(path)
        weights = [weight for weight in network.parameters() if weight.dim() > 1]

        def gradients(number: int) -> tuple[Tensor, ...]:
            batch = self.networks.batch(self.settings.images, number)
            loss = functional.cross_entropy(network(batch.images), batch.labels)
            return torch.autograd.grad(loss, weights, materialize_grads=True)

        total = 0.0
        for layer in map(torch.stack, zip(*map(gradients, range(self.settings.batches)), strict=True)):
            spread = (layer - layer.mean(0)).square_().mean(0).sqrt_()
            if spread.any():
                total += (layer.abs_().mean(0) / spread).where(spread > 0, 0).double().sum().log().item()
        return total
