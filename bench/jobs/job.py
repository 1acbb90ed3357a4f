"""What the three kinds of run have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from bench.data.images import load_images
from bench.experiments.settings import SECTIONS, Config
from bench.experiments.spec import RunSpec
from bench.measuring.clocks import Clocks
from bench.measuring.scoring import Scorer
from bench.space.supernet import Supernet
from bench.training.hardware import DTYPES, make_repeatable
from bench.training.settings import TrainSettings
from bench.training.trainer import Parts, Trainer, Workload
from methods.errors import UserError
from methods.registry import load_part

Tick = Callable[[str, int, int], None]
"""Told a phase, the work done and the work in all, whenever `state_dict` could be resumed from."""


@dataclass
class Outcome:
    metrics: dict[str, Any]
    fields: dict[str, Any] = field(default_factory=dict)
    """Further entries of result.json."""
    scores: list[tuple[Any, ...]] = field(default_factory=list)
    """The rows of scores.csv."""


class Job(ABC):
    def __init__(self, spec: RunSpec) -> None:
        self.spec = spec
        if (device := torch.device(spec.device)).index is not None:
            # A part's saved tensors are restored to the current card.
            torch.cuda.set_device(device)
        self.config = Config.model_validate({name: values for name, values in spec.config.items() if name in SECTIONS})
        if device.type == "cuda":
            make_repeatable(self.config.gpu.deterministic)
        loaded = [load_part(locator) for locator in spec.locators]
        self.require_unchanged(
            "plug-in's source", {part.name: part.source for part in loaded if part.source}, spec.sources
        )
        self.parts = [(part.part, part.part.Settings(**spec.config[part.section])) for part in loaded]
        images = load_images(self.config.data.name, self.config.data.size)
        self.require_unchanged("set of images", images.digest, spec.data["digest"])
        self.workload = Workload(images, device, DTYPES[self.config.train.precision])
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
        return Scorer(supernet, batches, calibration, self.config.gpu)

    @staticmethod
    def require_unchanged(what: str, found: Any, planned: Any) -> None:
        if found != planned:
            raise UserError(f"The {what} has changed since this run was planned. Run the command again.")
