"""AZ-NAS: expressivity, progressivity, trainability and FLOPs."""

import math
from itertools import pairwise

import torch
from torch import Tensor

from methods.contract import Path
from methods.rankers.passages import Passage, rows, watch_passages
from methods.rankers.trainability import Gains
from methods.ranking import NetworkSettings, Ranker, images_setting
from methods.settings import Range

_LAST = (math.nan,) * 4


class AZNASSettings(NetworkSettings):
    images: int = images_setting(64, "images of noise", Range(8, 64, log=True))


class AZNAS(Ranker):
    """Ranks by the blocks' feature entropy, its least rise, the blocks' gain on gradients, and FLOPs, together."""

    paper = "Lee and Ham 2024"
    Settings = AZNASSettings

    def score(self, path: Path) -> tuple[float, ...]:
        entropies, gains = list[float](), Gains()

        def watch(passage: Passage) -> None:
            if not entropies:
                entropies.append(_entropy(passage.x))
            entropies.append(_entropy(passage.output))
            gains.add(passage)

        watch_passages(self.networks, path, self.settings.images, self.rng, watch)
        if math.isnan(trainability := gains.trainability()):
            return _LAST
        progress = min(later - earlier for earlier, later in pairwise(entropies))
        return sum(entropies), progress, trainability, self.networks.flops(path)


def _entropy(features: Tensor) -> float:
    samples = rows(features)
    centred = samples - samples.mean(0)
    if not (covariance := (centred.T @ centred).double()).isfinite().all():
        return math.nan
    spectrum = torch.linalg.eigvalsh(covariance).clamp(min=0)
    return torch.special.entr(spectrum / spectrum.sum()).sum().item()
