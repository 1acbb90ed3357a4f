"""A training step and a scoring pass of the `full` protocol, done by us and by `xautodl`."""

from collections.abc import Sequence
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
from methods.errors import UserError
from methods.registry import load_part

CLASSES, NODES = 10, 4
SPACE = load_space()
_FULL = load_experiment("full").settings
FULL = Config.model_validate({name: resolve_section(name, model, _FULL) for name, model in SECTIONS.items()})
SCORED_IMAGES = {"cpu": 512, "cuda": FULL.evaluation.images}
"""On a CPU, time grows in proportion to the images, so few are enough."""


class Contestant(Protocol):
    def step(self, cell: Architecture) -> None: ...

    def score(self, cells: Sequence[Architecture]) -> None: ...


def _noise(device: torch.device, dtype: torch.dtype) -> Workload:
    """Timings do not depend on what the images show, so nothing is downloaded."""
    rng = np.random.default_rng(0)
    count = max(2048, SCORED_IMAGES[device.type])
    split = Split(rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8), rng.integers(CLASSES, size=count))
    return Workload(Images("noise", split, split, split, CLASSES, (128,) * 3, (64,) * 3, True, 4, ""), device, dtype)


class Ours:
    """The code that a run uses. Its step includes the augmentation, and its score includes the probe."""

    def __init__(self, device: torch.device, precision: str, add_ons: list[str], gpu: GpuSettings) -> None:
        workload = _noise(device, DTYPES[precision])
        parts: list[Any] = [(loaded.part, loaded.part.Settings()) for loaded in map(load_part, add_ons)]
        self.trainer = Trainer(workload, FULL.network, FULL.train, [(Fixed, None), *parts], seed=0, gpu=gpu)
        batches = workload.valid.fixed_batches(SCORED_IMAGES[device.type], FULL.evaluation.batch_size)
        self.scorer = Scorer(self.trainer.supernet, batches, gpu=gpu)

    def step(self, cell: Architecture) -> None:
        cast(Fixed, self.trainer.method.sampler).path = cell
        self.trainer.step()

    def score(self, cells: Sequence[Architecture]) -> None:
        list(self.scorer.each(cells))


class Xautodl:
    """The authors' random-search supernet, under autocast for bf16. It is handed batches that are ready."""

    def __init__(self, device: torch.device, precision: str) -> None:
        try:
            from xautodl.models.cell_searchs.genotypes import Structure
            from xautodl.models.cell_searchs.search_model_random import TinyNetworkRANDOM
        except ImportError as error:
            raise UserError(f"{error}. Install the baseline with `pip install --no-deps xautodl`.") from None
        network, train = FULL.network, FULL.train
        self.parse = Structure.str2structure
        shape = network.channels, network.cells, NODES, CLASSES, list(SPACE.operations[0])
        self.model = TinyNetworkRANDOM(*shape, affine=False, track_running_stats=False).to(device)
        self.optimizer = torch.optim.SGD(
            self.model.parameters(), train.lr, train.momentum, weight_decay=train.weight_decay, nesterov=True
        )
        self.autocast = torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")
        pixels = _noise(device, torch.float32).train
        batches = [
            *pixels.fixed_batches(train.batch_size, train.batch_size),
            *pixels.fixed_batches(SCORED_IMAGES[device.type], FULL.evaluation.batch_size),
        ]
        self.batch, *self.scored = [(batch.images.contiguous(), batch.labels) for batch in batches]

    def step(self, cell: Architecture) -> None:
        self.model.arch_cache = self.parse(SPACE.format(cell))
        self.optimizer.zero_grad()
        self._loss(*self.batch).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), FULL.train.clip)
        self.optimizer.step()

    @torch.no_grad()
    def score(self, cells: Sequence[Architecture]) -> None:
        for cell in cells:
            self.model.arch_cache = self.parse(SPACE.format(cell))
            torch.stack([self._loss(*batch) for batch in self.scored]).sum().item()

    def _loss(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with self.autocast:
            return torch.nn.functional.cross_entropy(self.model(images)[1], labels)


def build(name: str, device: torch.device) -> Contestant:
    """`name` is as in `xautodl fp32`, `ours+ogl bf16` or `ours bf16 gpu.fast`."""
    who, precision, *options = name.split()
    if who == "xautodl":
        return Xautodl(device, precision)
    return Ours(device, precision, who.split("+")[1:], GpuSettings(fast="gpu.fast" in options))
