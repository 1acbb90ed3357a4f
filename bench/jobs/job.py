"""What all kinds of run have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from bench.data.images import Images, load_images
from bench.data.table import find_table
from bench.devices.hardware import DTYPES, make_repeatable
from bench.jobs.settings import SECTIONS, Config
from bench.measuring.clocks import Clocks
from bench.measuring.monitor import spread
from bench.measuring.rankers import Rankers
from bench.measuring.scoring import Scorer
from bench.runs.settings import SPACE
from bench.runs.spec import RunSpec
from bench.spaces.registry import load_space
from bench.spaces.space import Space
from bench.spaces.supernet import Supernet
from bench.spaces.table import Table
from bench.training.proving import Verdict, proven
from bench.training.settings import EAGER, GpuSettings, TrainSettings
from bench.training.trainer import Parts, Trainer, Workload
from methods.contract import Route
from methods.errors import UserError
from methods.ranking import Ranker
from methods.registry import LoadedPart, load_part

CURVE_POINTS = 100

Pulse = Callable[[], None]
Tick = Callable[[str, int, int], None]
"""Told a phase, the work done and the work in all, whenever `state_dict` could be resumed from."""


@dataclass
class Outcome:
    metrics: dict[str, Any]
    fields: dict[str, Any] = field(default_factory=dict)
    """Further entries of result.json."""
    scores: dict[str, list[Any]] = field(default_factory=dict)
    """The columns of scores.csv."""


@dataclass(frozen=True)
class Inputs:
    parts: Parts
    space: Space
    images: Images
    table: Table | None
    rankers: Rankers = ()


def load_inputs(spec: RunSpec) -> Inputs:
    """Refused if any of them is not what was planned."""
    loaded = [load_part(locator) for locator in spec.locators]
    space = load_space(spec.config[SPACE]["name"])
    require_unchanged("plug-in's source", sources_of(space, loaded), spec.sources)
    data = spec.config["data"]
    images = load_images(data["name"], data["size"])
    require_unchanged("set of images", images.digest, spec.data["digest"])
    table = find_table(images, data["table"] if spec.table else "none", space)
    require_unchanged("table", table and table.digest, spec.table and spec.table["digest"])
    parts, rankers = split_off_rankers(
        [(part.part, part.part.Settings(**spec.config[part.section])) for part in loaded]
    )
    return Inputs(parts, space, images, table, rankers)


def split_off_rankers(parts: Sequence[tuple[Any, Any]]) -> tuple[Parts, Rankers]:
    rankers = [each for each in parts if issubclass(each[0], Ranker)]
    return parts[: len(parts) - len(rankers)], rankers


def sources_of(space: Space, parts: Sequence[LoadedPart]) -> dict[str, str]:
    """The digest of each piece of the user's code."""
    return {name: source for name, source in [(SPACE, space.source), *((p.name, p.source) for p in parts)] if source}


def require_unchanged(what: str, found: Any, planned: Any) -> None:
    if found != planned:
        raise UserError(f"The {what} has changed since this run was planned. Run the command again.")


class Job(ABC):
    trainer: Trainer

    def __init__(self, spec: RunSpec, inputs: Inputs, pulse: Pulse = lambda: None) -> None:
        """`pulse` is called now and then in work that cannot be saved, to show that it does not hang."""
        self.spec, self.parts, self.space, self.pulse = spec, inputs.parts, inputs.space, pulse
        if (device := torch.device(spec.device)).index is not None:
            # A part's saved tensors are restored to the current card.
            torch.cuda.set_device(device)
        self.config = Config.model_validate({name: values for name, values in spec.config.items() if name in SECTIONS})
        if device.type == "cuda":
            make_repeatable(self.config.gpu.deterministic)
        self.workload = Workload(inputs.images, device, DTYPES[self.config.train.precision])
        self.clocks = Clocks(self.workload.device)
        self.curves: list[tuple[int, str, float]] = []
        self.verdict = Verdict(EAGER)
        """The `gpu` settings in use."""

    @abstractmethod
    def run(self, tick: Tick) -> Outcome:
        """Go on from the current state to the end."""

    def take_training(self, state: dict[str, Any], origin: str) -> None:
        """Start from the state of the run `origin`, which trained the same supernet."""
        raise TypeError(f"a {self.spec.kind} run shares no training")

    def state_dict(self) -> dict[str, Any]:
        return {"clocks": dict(self.clocks.seconds), "curves": list(self.curves)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clocks.seconds, self.curves = state["clocks"], state["curves"]

    def log(self, step: int, values: dict[str, float]) -> None:
        self.curves.extend((step, name, float(value)) for name, value in values.items())

    def train(self, tick: Tick, after_step: Callable[[int, Sequence[Route]], None] = lambda *_: None) -> None:
        """Take the trainer's remaining steps, and log its curves on the way."""
        context = self.trainer.context
        logged = spread(CURVE_POINTS, context.steps)
        with self.clocks.running("train"):
            while context.step < context.steps:
                routes = self.trainer.step()
                if context.step in logged:
                    with self.clocks.running("monitoring"):
                        self.log(context.step, self.trainer.take_curves())
                after_step(context.step, routes)
                tick("training", context.step, context.steps)

    def prove_fast_path(self, settings: TrainSettings, parts: Parts, *, in_turns: bool = False) -> None:
        """Call it before the run's own trainer is made. Only a run on a GPU has `gpu` settings."""

        def loss(trainer: Trainer, gpu: GpuSettings) -> float:
            scorer = self.scorer(trainer.supernet, 2 * self.config.evaluation.batch_size, gpu)
            return next(scorer.each(self.space.sequence()[:1], probe=False)).loss

        if "gpu" in self.spec.config and self.config.gpu.fast:
            with self.clocks.running("compile"):
                trial = settings.model_copy(update={"steps": 100})
                self.verdict = proven(self.config.gpu, partial(self.new_trainer, trial, parts, in_turns=in_turns), loss)

    def new_trainer(
        self,
        settings: TrainSettings,
        parts: Parts,
        gpu: GpuSettings | None = None,
        *,
        in_turns: bool = False,
        shallow: bool = False,
    ) -> Trainer:
        return Trainer(
            self.workload,
            self.config.network.model_copy(update={"cells": 1}) if shallow else self.config.network,
            settings,
            parts,
            self.spec.seed,
            build=self.space.supernet,
            in_turns=in_turns,
            gpu=gpu or self.verdict.gpu,
            compiling=partial(self.clocks.running, "compile"),
        )

    def notices(self) -> dict[str, str]:
        """For result.json: why the run did not take the fast path, or not all of the time."""
        text = " ".join(filter(None, [self.verdict.notice, *self.trainer.notices().values()]))
        return {"notice": text} if text else {}

    def scorer(self, supernet: Supernet, images: int, gpu: GpuSettings | None = None) -> Scorer:
        evaluation, calibration = self.config.evaluation, None
        if evaluation.batch_norm == "recalibrated":
            count = evaluation.calibration_images
            calibration = self.workload.train.fixed_batches(count, count)[0].images
        batches = self.workload.valid.fixed_batches(images, evaluation.batch_size)
        return Scorer(supernet, batches, calibration, gpu or self.verdict.gpu, self.pulse)
