"""How nearly each block keeps a small change to its input as small."""

import math
from statistics import fmean

from methods.contract import Path
from methods.rankers.passages import Passage, watch_passages
from methods.ranking import NetworkSettings, Ranker, images_setting, size_setting
from methods.settings import Range


class IsometrySettings(NetworkSettings):
    size: int = size_setting(16)
    images: int = images_setting(32, "images of noise", Range(8, 64, log=True))


class Isometry(Ranker):
    """Takes minus the mean over the blocks of |ln g|, where g is the factor by which a small relative change grows.

    It rewards what makes a deep network easy to train, and not its size, so it is meant to stand beside other rankers.
    """

    paper = "ours"
    Settings = IsometrySettings

    def score(self, path: Path) -> float:
        distortions: list[float] = []

        def watch(passage: Passage) -> None:
            # Random signs come back with the length of the Jacobian's Frobenius norm.
            growth = passage.back.square().mean().sqrt() * passage.x.norm() / passage.output.norm()
            distortions.append(growth.log().abs().item())

        watch_passages(self.networks, path, self.settings.images, self.rng, watch)
        return -fmean(distortions) if distortions else math.nan
