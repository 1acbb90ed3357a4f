"""What the three kinds of run have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from bench.data.images import Images, load_images
from bench.data.table import Table, find_table
from bench.jobs.settings import SECTIONS, Config
from bench.measuring.clocks import Clocks
from bench.measuring.scoring import Scorer
from bench.runs.spec import RunSpec
from bench.space.supernet import Supernet
from bench.training.hardware import DTYPES, make_repeatable
from bench.training.settings import TrainSettings
from bench.training.trainer import Parts, Trainer, Workload
from methods.errors import UserError
from methods.registry import load_part

Pulse = Callable[[], None]
Tick = Callable[[str, int, int], None]
"""Told a phase, the work done and the work in all, whenever `state_dict` could be resumed from."""


@dataclass
class Outcome:
    metrics: dict[str, Any]
    fields: dict[str, Any] = field(default_factory=dict)
    """Further entries of result.json."""
    scores: list[tuple[Any, ...]] = field(default_factory=list)
    """The rows of scores.csv."""


@dataclass(frozen=True)
class Inputs:
    parts: Parts
    images: Images
    table: Table | None


def load_inputs(spec: RunSpec) -> Inputs:
    """Refused if any of them is not what was planned."""
    loaded = [load_part(locator) for locator in spec.locators]
    require_unchanged("plug-in's source", {part.name: part.source for part in loaded if part.source}, spec.sources)
    data = spec.config["data"]
    images = load_images(data["name"], data["size"])
    require_unchanged("set of images", images.digest, spec.data["digest"])
    table = find_table(images, data["table"] if spec.table else "none")
    require_unchanged("table", table and table.digest, spec.table and spec.table["digest"])
    return Inputs([(part.part, part.part.Settings(**spec.config[part.section])) for part in loaded], images, table)


def require_unchanged(what: str, found: Any, planned: Any) -> None:
    if found != planned:
        raise UserError(f"The {what} has changed since this run was planned. Run the command again.")


class Job(ABC):
    trainer: Trainer

    def __init__(self, spec: RunSpec, inputs: Inputs, pulse: Pulse = lambda: None) -> None:
        """`pulse` is called now and then in work that cannot be saved, to show that it does not hang."""
        self.spec, self.parts, self.pulse = spec, inputs.parts, pulse
        if (device := torch.device(spec.device)).index is not None:
            # A part's saved tensors are restored to the current card.
            torch.cuda.set_device(device)
        self.config = Config.model_validate({name: values for name, values in spec.config.items() if name in SECTIONS})
        if device.type == "cuda":
            make_repeatable(self.config.gpu.deterministic)
        self.workload = Workload(inputs.images, device, DTYPES[self.config.train.precision])
        self.clocks = Clocks(self.workload.device)
        self.curves: list[tuple[int, str, float]] = []

    @abstractmethod
    def run(self, tick: Tick) -> Outcome:
        """Go on from the current state to the end."""

    def state_dict(self) -> dict[str, Any]:
        return {"clocks": dict(self.clocks.seconds), "curves": list(self.curves)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clocks.seconds, self.curves = state["clocks"], state["curves"]

    def log(self, step: int, values: dict[str, float]) -> None:
        self.curves.extend((step, name, float(value)) for name, value in values.items())

    def new_trainer(self, settings: TrainSettings, parts: Parts, *, in_turns: bool = False) -> Trainer:
        return Trainer(
            self.workload,
            self.config.network,
            settings,
            parts,
            self.spec.seed,
            in_turns=in_turns,
            gpu=self.config.gpu,
            compiling=partial(self.clocks.running, "compile"),
        )

    def scorer(self, supernet: Supernet, images: int) -> Scorer:
        evaluation, calibration = self.config.evaluation, None
        if evaluation.batch_norm == "recalibrated":
            count = evaluation.calibration_images
            calibration = self.workload.train.fixed_batches(count, count)[0].images
        batches = self.workload.valid.fixed_batches(images, evaluation.batch_size)
        return Scorer(supernet, batches, calibration, self.config.gpu, self.pulse)
