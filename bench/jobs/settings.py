"""The harness's sections of a run's settings."""

from typing import Any

from pydantic import Field, field_validator

from bench.measuring.settings import Count, EvaluationSettings, MonitorSettings
from bench.spaces.registry import DEFAULT
from bench.training.settings import GpuSettings, NetworkSettings, TrainSettings
from methods.settings import Settings, setting


class DataSettings(Settings):
    name: str = setting("cifar10", "digits, cifar10, cifar100, imagenet16, or the path of your own images")
    size: int | None = setting(None, "side to which the images are averaged down", ge=4, le=1024)
    table: str = setting("auto", "the ground truth: auto, none, or the path of a table file")


class SpaceSettings(Settings):
    name: str = setting(DEFAULT, "nb201, macro, darts, or your own as FILE.py:CLASS")


class ForgetSettings(Settings):
    cells: tuple[str, ...] | None = setting(
        None,
        "trained in this order: architecture strings, or a digit for each edge; by default four of the space's choice",
        min_length=2,
        max_length=100,
    )
    steps: int = setting(500, "steps in each turn", ge=1, le=10_000_000)
    lr: float = setting(0.052, "rate at the start of each turn; it falls linearly", gt=0)
    final_lr: float = setting(0.002, "rate at the end of each turn", ge=0)
    points: int = setting(5, "times in each turn that the cells are tracked", ge=1)
    overlaps: tuple[int, ...] = setting((0, 2, 4), "operations that a rival of the first cell shares with it")
    overlap_share: float = setting(0.2, "length of a rival's turn, as a share of steps", gt=0, le=1)

    @field_validator("cells", mode="before")
    @classmethod
    def _as_strings(cls, cells: Any) -> Any:
        return list(map(str, cells)) if isinstance(cells, list | tuple) else cells


class TruthSettings(Settings):
    architectures: Count = setting(150, "architectures that `oglbench truth` trains alone", le=15_625)
    steps: int | None = setting(None, "steps for each of them; by default as long as the supernet trains", ge=1)
    lr: float | None = setting(None, "their first rate; by default train.lr", gt=0)


class Config(Settings):
    data: DataSettings = Field(default_factory=DataSettings)
    space: SpaceSettings = Field(default_factory=SpaceSettings)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    gpu: GpuSettings = Field(default_factory=GpuSettings)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    monitor: MonitorSettings = Field(default_factory=MonitorSettings)
    forget: ForgetSettings = Field(default_factory=ForgetSettings)
    truth: TruthSettings = Field(default_factory=TruthSettings)


SECTIONS: dict[str, Any] = {name: field.annotation for name, field in Config.model_fields.items()}
