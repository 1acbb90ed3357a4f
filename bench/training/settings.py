"""The settings of the network and of its training."""

from typing import Literal, Self

from pydantic import model_validator

from methods.settings import Range, Settings, setting

MAX_NETWORK = 200_000
"""About 250 million weights, or 150 times the benchmark's supernet."""


class NetworkSettings(Settings):
    channels: int = setting(8, "C, the width of the first stage", ge=1, le=512)
    cells: int = setting(1, "N, the cells in each of the three stages", ge=1, le=50)

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.channels**2 * self.cells > MAX_NETWORK:
            raise ValueError(f"channels² x cells is limited to {MAX_NETWORK:,}. Lower one of them")
        return self


class GpuSettings(Settings):
    """Only runs on a GPU read these."""

    fast: bool = setting(True, "replay one captured graph for all paths, if a trial finds it right and faster")
    compile: bool = setting(True, "with gpu.fast, fuse the kernels with torch.compile")
    deterministic: bool = setting(False, "use only kernels that give the same bits every time")


EAGER = GpuSettings(fast=False)


class TrainSettings(Settings):
    epochs: int = setting(30, "passes over the training images", ge=1, le=100_000)
    steps: int | None = setting(None, "training steps; replaces epochs", ge=1, le=100_000_000)
    batch_size: int = setting(64, "images in a step", ge=2, le=65_536)
    crop: bool = setting(True, "crop at random after padding; short runs learn faster without")
    cutout: float = setting(0.0, "side of a square that is zeroed in each image, as a share of the image's", ge=0, lt=1)
    drop_path: float = setting(0.0, "in retraining, the last chance that an image skips an operation", ge=0, lt=1)
    auxiliary: float = setting(0.0, "in retraining, the weight of the auxiliary head's loss", ge=0)
    lr: float = setting(0.1, "first rate of the cosine schedule", gt=0, tune=Range(0.02, 0.5, log=True), miniature=0.1)
    final_lr: float = setting(0.001, "last rate of the cosine schedule", ge=0)
    momentum: float = setting(0.9, "SGD's momentum", ge=0, lt=1)
    nesterov: bool = setting(True, "use Nesterov's form of momentum")
    weight_decay: float = setting(5e-4, "decay of the weights", ge=0, tune=Range(1e-5, 2e-3, log=True))
    idle: Literal["rest", "coast"] = setting(
        "rest", "weights that a step does not use stay put, or decay and move with their momentum"
    )
    clip: float = setting(5.0, "largest gradient norm", gt=0)
    precision: Literal["auto", "bf16", "fp32", "fp64"] = setting("auto", "auto is bf16 on hardware that has it")
    threads: int = setting(1, "CPU threads of one run; another count rounds differently", ge=1, le=1024)
