"""The settings of scoring, and of the measuring during training."""

from typing import Annotated, Literal

from pydantic import Field

from methods.settings import Settings, setting

Count = Annotated[int, Field(ge=1)]


class EvaluationSettings(Settings):
    architectures: Count | str = setting(
        1000, "how many of the split are scored, all, or a file with one on each line", union_mode="left_to_right"
    )
    split: Literal["reporting", "tuning", "all"] = setting(
        "reporting", "the fifth that is kept for tuning, the other four fifths, or all"
    )
    images: int = setting(2048, "validation images on which each architecture is scored", ge=2)
    batch_size: int = setting(256, "images that share BN statistics in scoring", ge=4, le=65_536)
    score: Literal["accuracy", "loss", "probe", "smoothed"] = setting(
        "accuracy", "the score that ranks and picks; smoothed regresses loss and probe over neighbouring cells"
    )
    batch_norm: Literal["batch", "recalibrated"] = setting(
        "batch", "each batch's statistics, or each architecture's on fixed training images"
    )
    calibration_images: int = setting(1024, "training images for recalibrated statistics", ge=2, le=65_536)


class MonitorSettings(Settings):
    enabled: bool = setting(True, "measure tau and forgetting during training; it never changes the training")
    images: int = setting(256, "validation images for those measurements", ge=2)
    panel: int = setting(32, "architectures that are tracked throughout", ge=2)
    panel_points: int = setting(10, "times that the panel is scored", ge=1)
    lag_points: int = setting(30, "steps whose architecture is followed afterwards", ge=1)
    lags: tuple[Count, ...] = setting((1, 10, 100), "steps after which it is scored again", min_length=1)
