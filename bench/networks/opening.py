"""An architecture as an ordinary network, and the trained supernet of a run folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bench.data.images import load_images
from bench.data.official import OFFICIAL
from bench.experiments.settings import require_known, resolve_section
from bench.jobs.job import require_unchanged
from bench.jobs.miniature import isolated
from bench.jobs.settings import SECTIONS, Config
from bench.runs import folder as files
from bench.runs.checkpoint import DamagedCheckpointError, load_checkpoint
from bench.runs.record import Record
from bench.runs.settings import SPACE
from bench.spaces.registry import DEFAULT, load_space
from bench.spaces.space import Architecture, Shape, Space
from bench.spaces.standalone import Standalone
from bench.spaces.supernet import Supernet
from bench.training.trainer import Trainer, Workload, shape_of
from methods.errors import UserError, suggest
from methods.registry import load_part


def network(arch: object, space: str = DEFAULT, *, encoding: str | None = None, **settings: Any) -> nn.Module:
    """The architecture as a new module from normalised images to logits, with running BN statistics.

    It has the benchmark's size, unless `settings` give `channels`, `cells`, `classes`, `image_channels`, `height` or
    `width`.
    """
    found = load_space(space)
    for name, value in settings.items():
        if name not in Shape._fields:
            raise UserError(f"A network has no setting '{name}'. {suggest(name, Shape._fields)}")
        if type(value) is not int or value < 1:
            raise UserError(f"{name} = {value!r} is not valid. Give a whole number from 1 up.")
    shape = found.shape._replace(**settings)
    resolve_section("network", SECTIONS["network"], {"network.channels": shape.channels, "network.cells": shape.cells})
    return found.network(found.read(arch, encoding), shape)


def load(run_folder: str | Path) -> Supernet:
    """The supernet that a finished run scored, on the CPU. Call it with normalised images and a path."""
    return FinishedRun.at(Path(run_folder)).supernet()


def shape_for(space: Space, settings: Mapping[str, Any]) -> Shape:
    """From the `network.*` and `data.*` settings. Official images are not read for it."""
    require_known(
        settings,
        {name: SECTIONS[name] for name in (SPACE, "network", "data")},
        "Here they begin with space, network or data.",
    )
    size = {"network.channels": space.shape.channels, "network.cells": space.shape.cells}
    config = Config.model_validate(
        {name: resolve_section(name, model, size | dict(settings)) for name, model in SECTIONS.items()}
    )
    if official := OFFICIAL.get(config.data.name):
        side = config.data.size or official.side
        return Shape(config.network.channels, config.network.cells, official.classes, 3, side, side)
    return shape_of(config.network, load_images(config.data.name, config.data.size))


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    record: Record

    @classmethod
    def at(cls, folder: Path) -> "FinishedRun":
        folder = folder.expanduser()
        if (record := files.find_record(folder)) is None:
            inside = sorted(path.parent for path in folder.glob(f"*/{files.RESULT}"))
            hint = f"Name one of the runs in it, such as {inside[0]}" if inside else "Name a folder with a result.json"
            raise UserError(f"{folder} is not a run folder that can be read. {hint}")
        if record.kind == "truth":
            raise UserError(f"{folder} trained rows of a table, and kept no network. Name another run.")
        if not record.finished:
            raise UserError(f"The run in {folder} is {record.status}. Its own command goes on with it.")
        return cls(folder, record)

    @cached_property
    def space(self) -> Space:
        space = load_space(self.config.space.name)
        if space.source != self.record.sources.get(SPACE):
            raise UserError(f"The code of {space.title} has changed since {self.folder} was run. Undo the edit.")
        return space

    @property
    def architecture(self) -> Architecture:
        if self.record.selected is None:
            raise UserError(f"The run in {self.folder} picked no architecture. Name a folder of `oglbench run`.")
        return self.space.parse(self.record.selected)

    @cached_property
    def config(self) -> Config:
        return Config.model_validate({name: each for name, each in self.record.config.items() if name in SECTIONS})

    @property
    def has_weights(self) -> bool:
        return self.record.metric("steps") != 0

    def workload(self) -> Workload:
        images = load_images(self.config.data.name, self.config.data.size)
        if images.digest != self.record.data.digest:
            raise UserError(f"The images at {self.config.data.name} are not those on which {self.folder} was run.")
        dtype = torch.float64 if self.config.train.precision == "fp64" else torch.float32
        return Workload(images, torch.device("cpu"), dtype)

    def supernet(self) -> Supernet:
        if not self.has_weights:
            raise UserError(f"'{self.record.method}' trains nothing, so {self.folder} has no supernet.")
        state = self._state()
        if state.get("altered_by"):
            return self._with_its_method(state["altered_by"], state["trainer"])
        trained = state["trainer"]
        shape = (
            Shape(*trained["shape"]) if "shape" in trained else shape_of(self.config.network, self.workload().images)
        )
        supernet = (
            Standalone(self.space, shape, 0, architecture=self.architecture, auxiliary=self.config.train.auxiliary > 0)
            if self.record.kind == "retrain"
            else self.space.supernet(shape)
        )
        if self.config.train.precision == "fp64":
            supernet.double()
        supernet.load_state_dict(trained["supernet"])
        return supernet.eval()

    def _state(self) -> dict[str, Any]:
        try:
            return load_checkpoint(self.folder / files.CHECKPOINT)["job"]
        except FileNotFoundError:
            raise UserError(f"{self.folder} has no {files.CHECKPOINT}, so its weights are not there.") from None
        except DamagedCheckpointError as error:
            raise UserError(f"{self.folder / files.CHECKPOINT} is damaged ({error}).") from None

    def _with_its_method(self, locators: list[str], state: dict[str, Any]) -> Supernet:
        """The method changed the network, and only the method can do so again."""
        loaded = [load_part(name) for name in locators]
        sources = {part.name: part.source for part in loaded if part.source}
        require_unchanged("plug-in's source", self.record.sources | sources, self.record.sources)
        parts: list[Any] = [
            (part.part, part.part.Settings(**self.record.config[part.section])) for part in loaded if not part.is_ranker
        ]
        with isolated(torch.float32):
            trainer = Trainer(
                self.workload(), self.config.network, self.config.train, parts, 0, build=self.space.supernet
            )
            trainer.load_state_dict(state)
        return trainer.supernet.eval()


def find_target(target: object) -> FinishedRun | None:
    """The run, if `target` names a folder and not an architecture."""
    if isinstance(target, os.PathLike) or (isinstance(target, str) and os.path.isdir(os.path.expanduser(target))):  # noqa: PTH111, PTH112
        return FinishedRun.at(Path(target))
    if isinstance(target, str) and "/" in target:
        raise UserError(f"{target[:200]} is neither a run folder nor an architecture.")
    return None
