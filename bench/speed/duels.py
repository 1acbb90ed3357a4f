"""The small step, the other samplers, the other spaces and the rankers, each beside its plain baseline."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from bench.devices.hardware import DTYPES, native_precision
from bench.measuring.fresh import FreshNetworks
from bench.spaces.depthwise import Depthwise
from bench.spaces.pointwise import Pointwise
from bench.spaces.registry import load_space
from bench.spaces.space import Architecture
from bench.spaces.standalone import Standalone
from bench.spaces.subsets import in_fixed_order
from bench.speed import plain_rankers
from bench.speed.contestants import CLASSES, FULL, SPACE, Ours, Plain, Xautodl, bundled, noise, xautodl
from bench.speed.samples import balanced_rounds
from bench.speed.timing import Rounds, Work, interleaved, train
from bench.training.settings import GpuSettings
from bench.training.trainer import shape_of
from methods.registry import load_part

PLAIN = "plain"
Works = tuple[dict[str, Work], Rounds]
"""The plain baseline's work and ours in each precision, and what they are given. The first round is not timed."""


class Duel(NamedTuple):
    title: str
    prepare: Callable[[torch.device, int], Works]


def duel(name: str, device_name: str, rounds: int) -> dict[str, float]:
    torch.set_num_threads(1)
    works, (warm_up, *timed) = DUELS[name].prepare(device := torch.device(device_name), rounds)
    for work in works.values():
        work(warm_up)
    return interleaved({who: (work, timed) for who, work in works.items()}, device)


def _in_each_precision(
    device: torch.device, config: Any, names: Sequence[str] = (), build: Any = None
) -> dict[str, Work]:
    gpu = GpuSettings(fast=device.type == "cuda")
    return {
        precision: partial(train, Ours(noise(config, device, DTYPES[precision]), config, names, gpu, build))
        for precision in dict.fromkeys(["fp32", native_precision(str(device))])
    }


def _quick_step(names: Sequence[str], kind: str, length: int, device: torch.device, rounds: int) -> Works:
    """A round holds `length` balanced ones, so that a contestant's caches are as warm as in a run."""
    config, cells = bundled("quick"), balanced_rounds(length * (rounds + 1))
    works: dict[str, Work] = {
        PLAIN: partial(train, Xautodl(device, config, kind=kind)),
        **_in_each_precision(device, config, names),
    }
    return works, [[cell for some in cells[at :: rounds + 1] for cell in some] for at in range(rounds + 1)]


def _macro_step(device: torch.device, rounds: int) -> Works:
    """xautodl lacks this space. The baseline has the same stand-alone networks, in stock layers and layout."""
    config, space = bundled("macro"), load_space("macro")
    shape, (cells,) = shape_of(config.network, noise(config, device).images), balanced_rounds(1, space)
    plain = {cell: Plain(space.network(cell, shape), device, config) for cell in cells}
    for layer in (each for contestant in plain.values() for each in contestant.model.modules()):
        if isinstance(layer, Depthwise | Pointwise):
            layer.__class__ = torch.nn.Conv2d  # type: ignore[assignment]

    def plain_steps(some: Sequence[Architecture]) -> None:
        for cell in some:
            plain[cell].step(cell)

    return {PLAIN: plain_steps, **_in_each_precision(device, config)}, [cells * 2] * (rounds + 1)


def _genotype_step(device: torch.device, rounds: int) -> Works:
    config, space, models = bundled("darts-full"), load_space("darts"), xautodl("nas_infer_model.DXYs")
    genotype = models.Networks["DARTS_V2"]
    with redirect_stdout(io.StringIO()):
        model = models.CifarNet(config.network.channels, config.network.cells, 3, False, genotype, CLASSES)
    alone = partial(Standalone, space, architecture=space.read(genotype))
    works: dict[str, Work] = {
        PLAIN: partial(train, Plain(model, device, config)),
        **_in_each_precision(device, config, build=alone),
    }
    return works, [[space.read(genotype)]] * (1 + -(-rounds // 3))


def _ranker(name: str, device: torch.device, rounds: int) -> Works:
    """Both build the network at the ranker's default size, and then score it."""
    kind, pixels = cast(Any, load_part(name).part), noise(FULL, device).train
    networks = SimpleNamespace(networks=lambda size: FreshNetworks(SPACE, pixels, CLASSES, size, 0))
    ours = kind(networks, settings := kind.Settings(), np.random.default_rng(0))
    images = {"images": settings.images} if hasattr(settings, "images") else {}

    def batch(*arguments: int) -> Any:
        found = ours.networks.batch(*arguments)
        return found._replace(images=found.images.contiguous())

    def plain(cells: Sequence[Architecture]) -> None:
        for cell in cells:
            size = {"C": ours.networks.shape.channels, "N": ours.networks.shape.cells, "num_classes": CLASSES}
            network = xautodl("models").get_cell_based_tiny_net(
                {"name": "infer.tiny", "arch_str": SPACE.format(cell), **size}
            )
            getattr(plain_rankers, name)(network.to(device), batch, **images)

    connected = (cell for cell in in_fixed_order(SPACE) if not SPACE.collapsed(cell))
    works: dict[str, Work] = {PLAIN: plain, "fp32": lambda cells: ours.scores(list(map(SPACE.canonical, cells)))}
    return works, [[cell] for cell in islice(connected, rounds + 1)]


DUELS = {
    "quick": Duel("a step of `quick`", partial(_quick_step, [], "RANDOM", 4)),
    "ogl": Duel("the same with `+ogl` on our side", partial(_quick_step, ["ogl"], "RANDOM", 4)),
    "gdas": Duel("a `gdas` step of `quick`", partial(_quick_step, ["gdas"], "GDAS", 1)),
    "darts": Duel("a `darts` step of `quick`", partial(_quick_step, ["darts"], "DARTS-V1", 1)),
    "macro": Duel("a step of `macro`", _macro_step),
    "genotype": Duel("a step of the genotype DARTS_V2, C=16, L=8", _genotype_step),
} | {
    name: Duel(f"`{name}` of one architecture", partial(_ranker, name))
    for name in ("synflow", "naswot", "jacov", "zico", "meco", "aznas", "trainability", "isometry")
}
