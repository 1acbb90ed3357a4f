"""AZ-NAS: expressivity, progressivity, trainability and FLOPs."""

import math
from itertools import pairwise
from statistics import fmean

import torch
from torch import Tensor, nn

from methods.contract import Path
from methods.rankers.passages import Passage, watch_passages
from methods.ranking import NetworkSettings, Ranker
from methods.settings import Range, setting

_LAST = (math.nan,) * 4


class AZNASSettings(NetworkSettings):
    images: int = setting(64, "images of noise", ge=2, le=4096, tune=Range(8, 64, log=True), miniature=4)


class AZNAS(Ranker):
    """Ranks by the blocks' feature entropy, its least rise, the blocks' gain on gradients, and FLOPs, together."""

    paper = "Lee and Ham 2024"
    Settings = AZNASSettings

    def score(self, path: Path) -> tuple[float, ...]:
        entropies, gains, searched = list[float](), list[float](), list[bool]()

        def watch(passage: Passage) -> None:
            if not entropies:
                entropies.append(_entropy(passage.x))
            entropies.append(_entropy(passage.output))
            gains.append(_gain(passage.signs, passage.back))
            searched.append(passage.is_searched)

        watch_passages(self.networks, path, self.settings.images, self.rng, watch)
        if not (any(searched) and all(gains)):
            return _LAST
        progress = min(later - earlier for earlier, later in pairwise(entropies))
        return sum(entropies), progress, fmean(2 - gain - 1 / gain for gain in gains), self.networks.flops(path)


def _rows(features: Tensor) -> Tensor:
    """One for each image and position."""
    return features.permute(0, 2, 3, 1).flatten(0, 2)


def _entropy(features: Tensor) -> float:
    rows = _rows(features)
    rows = rows - rows.mean(0)
    if not (covariance := (rows.T @ rows).double()).isfinite().all():
        return math.nan
    spectrum = torch.linalg.eigvalsh(covariance).clamp(min=0)
    return torch.special.entr(spectrum / spectrum.sum()).sum().item()


def _gain(signs: Tensor, back: Tensor) -> float:
    """The largest singular value of the block's Jacobian at one position."""
    count, _, height, width = signs.shape
    if (stride := -(-back.shape[2] // height)) > 1:
        back = nn.functional.pad(back, (0, stride * width - back.shape[3], 0, stride * height - back.shape[2]))
        back = nn.functional.pixel_unshuffle(back, stride)
    estimate = (_rows(back).T @ _rows(signs)).double() / (count * height * width)
    return torch.linalg.matrix_norm(estimate, 2).item() if estimate.isfinite().all() else 0.0
