"""AZ-NAS's trainability: how near each block's gain on gradients is to 1."""

import math
from statistics import fmean

import torch
from torch import nn

from methods.contract import Path
from methods.rankers.passages import Passage, rows, watch_passages
from methods.ranking import NetworkSettings, Ranker, images_setting, size_setting, width_setting
from methods.settings import Range


class TrainabilitySettings(NetworkSettings):
    channels: int = width_setting(8)
    size: int = size_setting(16)
    images: int = images_setting(32, "images of noise", Range(8, 64, log=True))


class Trainability(Ranker):
    """Takes the mean over the blocks of 2 - s - 1/s, where s is the block's gain on gradients, as `aznas` does."""

    paper = "Lee and Ham 2024"
    Settings = TrainabilitySettings

    def score(self, path: Path) -> float:
        gains = Gains()
        watch_passages(self.networks, path, self.settings.images, self.rng, gains.add)
        return gains.trainability()


class Gains:
    """For each block, the largest singular value of its Jacobian at one position."""

    def __init__(self) -> None:
        self.values: list[float] = []
        self.has_searched_block = False

    def add(self, passage: Passage) -> None:
        back, (count, _, height, width) = passage.back, passage.signs.shape
        if (stride := -(-back.shape[2] // height)) > 1:
            back = nn.functional.pad(back, (0, stride * width - back.shape[3], 0, stride * height - back.shape[2]))
            back = nn.functional.pixel_unshuffle(back, stride)
        estimate = (rows(back).T @ rows(passage.signs)).double() / (count * height * width)
        self.values.append(torch.linalg.matrix_norm(estimate, 2).item() if estimate.isfinite().all() else 0.0)
        self.has_searched_block |= passage.is_searched

    def trainability(self) -> float:
        """NaN if every searched block is the identity, or if a block passes no gradient."""
        if not (self.has_searched_block and all(self.values)):
            return math.nan
        return fmean(2 - gain - 1 / gain for gain in self.values)
