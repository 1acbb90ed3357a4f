"""The correlation of the images' Jacobians."""

import math

import torch
from torch import Tensor

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker, images_setting, size_setting, width_setting
from methods.settings import Range

_OFFSET = 1e-5


class JacovSettings(NetworkSettings):
    """The defaults are the best of four sizes on the tuning fifth, and take an eighth of the published size's time."""

    channels: int = width_setting(8)
    size: int = size_setting(16)
    images: int = images_setting(128, "images that are compared", Range(16, 128, log=True))


class Jacov(Ranker):
    """Takes -Σ (ln e + 1/e) over the eigenvalues e of the correlations between images' gradients of the logits."""

    paper = "Mellor et al. 2021; Abdelfattah et al. 2021"
    Settings = JacovSettings

    def score(self, path: Path) -> Tensor | float:
        network = self.networks.build(path).requires_grad_(False)
        images = self.networks.batch(self.settings.images).images.clone().requires_grad_()
        if not (total := network(images).sum()).requires_grad:
            return math.nan
        correlations = torch.corrcoef(torch.autograd.grad(total, images)[0].flatten(1).double())
        if not correlations.isfinite().all():
            return math.nan
        values = torch.linalg.eigvalsh(correlations) + _OFFSET
        return -(values.log() + 1 / values).sum()
