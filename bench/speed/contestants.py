"""A training step and a scoring pass, done by us and by a plain baseline."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np
import torch

from bench.data.images import Images, Split
from bench.devices.hardware import DTYPES
from bench.experiments.experiment import load_experiment
from bench.experiments.settings import resolve_section
from bench.jobs.settings import SECTIONS, Config
from bench.measuring.scoring import Scorer
from bench.spaces.registry import load_space
from bench.spaces.space import Architecture
from bench.training.settings import GpuSettings
from bench.training.trainer import Fixed, Trainer, Workload
from methods.contract import Sampler
from methods.errors import UserError
from methods.registry import load_part

CLASSES, NODES = 10, 4
SPACE = load_space()


def bundled(name: str, **changes: Any) -> Config:
    settings = load_experiment(name).updated(settings=changes).settings
    return Config.model_validate({each: resolve_section(each, model, settings) for each, model in SECTIONS.items()})


FULL = bundled("full")
SCORED_IMAGES = {"cpu": 512, "cuda": FULL.evaluation.images}
"""On a CPU, time grows in proportion to the images, so few are enough."""


class Contestant(Protocol):
    def step(self, cell: Architecture) -> None: ...

    def score(self, cells: Sequence[Architecture]) -> None: ...


def noise(config: Config, device: torch.device, dtype: torch.dtype = torch.float32) -> Workload:
    """Timings do not depend on what the images show, so nothing is downloaded."""
    rng, side = np.random.default_rng(0), config.data.size or 32
    count = max(2048, SCORED_IMAGES[device.type])
    split = Split(rng.integers(256, size=(count, side, side, 3), dtype=np.uint8), rng.integers(CLASSES, size=count))
    images = Images("noise", split, split, split, CLASSES, (128,) * 3, (64,) * 3, True, side // 8, "")
    return Workload(images, device, dtype)


class Ours:
    """The code that a run uses. Its step includes the augmentation, and its score includes the probe."""

    def __init__(
        self, workload: Workload, config: Config, names: Sequence[str], gpu: GpuSettings, build: Any = None
    ) -> None:
        """Without a sampler among the parts, each step trains the architecture that it is given."""
        parts: list[Any] = [(loaded.part, loaded.part.Settings()) for loaded in map(load_part, names)]
        parts = parts if parts and issubclass(parts[0][0], Sampler) else [(Fixed, None), *parts]
        build = build or load_space(config.space.name).supernet
        self.trainer = Trainer(workload, config.network, config.train, parts, seed=0, build=build, gpu=gpu)
        batches = workload.valid.fixed_batches(SCORED_IMAGES[workload.device.type], config.evaluation.batch_size)
        self.scorer = Scorer(self.trainer.supernet, batches, gpu=gpu)

    def step(self, cell: Architecture) -> None:
        cast(Fixed, self.trainer.method.sampler).path = cell
        self.trainer.step()

    def score(self, cells: Sequence[Architecture]) -> None:
        list(self.scorer.each(cells))


class Plain:
    """The usual training loop around a model, under autocast for bf16. It is handed batches that are ready."""

    def __init__(self, model: torch.nn.Module, device: torch.device, config: Config, precision: str = "fp32") -> None:
        self.model, self.train = model.to(device), config.train
        self.weights = list(getattr(model, "get_weights", model.parameters)())
        self.optimizer = torch.optim.SGD(
            self.weights, self.train.lr, self.train.momentum, weight_decay=self.train.weight_decay, nesterov=True
        )
        self.autocast = torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")
        pixels = noise(config, device).train
        batches = [
            *pixels.fixed_batches(self.train.batch_size, self.train.batch_size),
            *pixels.fixed_batches(SCORED_IMAGES[device.type], config.evaluation.batch_size),
        ]
        self.batch, *self.scored = [(batch.images.contiguous(), batch.labels) for batch in batches]

    def choose(self, cell: Architecture) -> None:
        """The model is one network, unless a subclass knows better."""

    def step(self, cell: Architecture) -> None:
        self.choose(cell)
        self.optimizer.zero_grad()
        self._loss(*self.batch).backward()
        torch.nn.utils.clip_grad_norm_(self.weights, self.train.clip)
        self.optimizer.step()

    @torch.no_grad()
    def score(self, cells: Sequence[Architecture]) -> None:
        for cell in cells:
            self.choose(cell)
            torch.stack([self._loss(*batch) for batch in self.scored]).sum().item()

    def _loss(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with self.autocast:
            output = self.model(images)
            return torch.nn.functional.cross_entropy(output[1] if isinstance(output, tuple) else output, labels)


def xautodl(module: str) -> Any:
    try:
        return import_module(f"xautodl.{module}")
    except ImportError as error:
        raise UserError(f"{error}. Install the baseline with `pip install --no-deps xautodl`.") from None


class Xautodl(Plain):
    """A supernet of the authors'. One with logits also gets their step of those, as in the authors' scripts."""

    def __init__(self, device: torch.device, config: Config, precision: str = "fp32", kind: str = "RANDOM") -> None:
        shape = config.network.channels, config.network.cells, NODES, CLASSES, list(SPACE.operations[0])
        model = xautodl("models.cell_searchs").nas201_super_nets[kind](*shape, False, False)
        super().__init__(model, device, config, precision)
        self.parse = xautodl("models").CellStructure.str2structure
        self.adam = None if kind == "RANDOM" else torch.optim.Adam(model.get_alphas(), 3e-4, (0.5, 0.999))

    def choose(self, cell: Architecture) -> None:
        self.model.arch_cache = self.parse(SPACE.format(cell))

    def step(self, cell: Architecture) -> None:
        super().step(cell)
        if self.adam:
            self.adam.zero_grad()
            self._loss(*self.batch).backward()
            self.adam.step()


def build(name: str, device: torch.device) -> Contestant:
    """For the `full` protocol. `name` is as in `xautodl fp32`, `ours+ogl bf16` or `ours bf16 gpu.fast`."""
    who, precision, *options = name.split()
    if who == "xautodl":
        return Xautodl(device, FULL, precision)
    workload = noise(FULL, device, DTYPES[precision])
    return Ours(workload, FULL, who.split("+")[1:], GpuSettings(fast="gpu.fast" in options))
