"""The DARTS space behind the harness's interface."""

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from bench.fetching.downloads import Published, read_published
from bench.fetching.pickles import load_plain_data
from bench.spaces.darts import genotype, layout
from bench.spaces.darts.drawing import GenotypeDrawing
from bench.spaces.darts.genotype import AVG_POOL, DIL3, DIL5, MAX_POOL, NONE, SEP3, SEP5, SKIP
from bench.spaces.space import Architecture, Choose, Shape, Space
from bench.spaces.table import Table

if TYPE_CHECKING:
    from torch import nn

    from bench.spaces.supernet import Supernet
    from methods.contract import SearchSpace

TABLE = Published(
    "https://raw.githubusercontent.com/antoyang/NAS-Benchmark/c2758da73192d408aad458768f26d3537dd78c40/Plots/data/"
    "modified_search_space/214genotypes.pkl",
    "b8c9d3fec713ba58001166c21d4c23b2d5d3eb5028ca9414438ae047a8a77410",
)
_NOISE = (
    "Its accuracies have a standard deviation of only 0.23 points, and two trainings of the same genotypes agree at "
    "a tau of 0.48. A perfect ranker would get about 0.67, and the draw of 214 genotypes moves any tau by ±0.09."
)
_COUNTERPARTS = {NONE: NONE, MAX_POOL: AVG_POOL, AVG_POOL: MAX_POOL, SKIP: AVG_POOL}
_COUNTERPARTS |= {SEP3: SEP5, SEP5: SEP3, DIL3: DIL5, DIL5: DIL3}
_FIRST_CELL = ((SEP3, 0), (SEP3, 1), (SEP5, 0), (DIL3, 2), (SEP3, 1), (DIL5, 3), (SEP3, 2), (DIL3, 4))
"""Of the sequence. Each operation has weights, so that there is much for a projection to protect."""


class Darts(Space):
    """A normal and a reduction cell, in which each of four states sums two operations (Liu et al. 2019)."""

    title = "the DARTS space"
    operations = (genotype.OPERATIONS,) * genotype.EDGES
    count = math.prod(math.comb(len(state), 2) * (len(genotype.OPERATIONS) - 1) ** 2 for state in genotype.STATES)
    shape = Shape(channels=36, cells=6)
    recipe: ClassVar = {
        **{"epochs": 600, "batch_size": 96, "lr": 0.025, "nesterov": False, "weight_decay": 3e-4, "clip": 5.0},
        **{"cutout": 0.5, "drop_path": 0.2, "auxiliary": 0.4},
    }
    channels_last = True
    amplifies_rounding = True
    datasets = ("cifar10",)
    drawing = GenotypeDrawing()

    def build(self, choose: Choose, shape: Shape) -> "nn.Module":
        from bench.spaces.darts.network import Network

        return Network(choose, shape)

    def supernet(self, shape: Shape, seed: int = 0) -> "Supernet":
        from bench.spaces.darts.network import Network
        from bench.spaces.modular import ModularSupernet

        return ModularSupernet(self, shape, seed, partial(Network, search=True))

    def auxiliary_head(self, network: Any, shape: Shape) -> tuple["nn.Module", "nn.Module"]:
        from bench.spaces.darts.network import auxiliary_head

        return auxiliary_head(network, shape)

    def rules(self, shape: Shape) -> "SearchSpace":
        from bench.spaces.darts.rules import Genotypes

        return Genotypes(self.choices, partial(self.size, shape=shape))

    def size(self, architecture: Architecture, shape: Shape) -> int:
        return _costs(architecture, shape)[0]

    def flops(self, architecture: Architecture, shape: Shape) -> int:
        return _costs(architecture, shape)[1]

    def holds(self, path: Sequence[int]) -> bool:
        return super().holds(path) and genotype.is_genotype(tuple(path))

    def collapsed(self, architecture: Architecture) -> bool:
        normal = genotype.pairs(architecture, genotype.states_of(0))
        return not any(operation in layout.SEPARABLE for operation, _ in normal)

    def counterpart(self, edge: int, operation: int) -> int:
        return _COUNTERPARTS[operation]

    def sequence(self) -> list[Architecture]:
        first = list(enumerate(_FIRST_CELL * len(genotype.CELLS)))
        return [
            genotype.from_pairs([(_COUNTERPARTS[op] if place % 3 == turn else op, at) for place, (op, at) in first])
            for turn in (None, 0, 1, 2)
        ]

    def format(self, architecture: Architecture) -> str:
        return genotype.to_text(architecture)

    def parse(self, text: str) -> Architecture:
        return genotype.parse(text)

    def resembles(self, value: object) -> bool:
        return genotype.resembles(str(value)) or super().resembles(value)

    def table(self, dataset: str) -> Table:
        rows = load_plain_data(io.BytesIO(read_published(TABLE)))
        accuracies = {self.parse(text): (None, float(accuracy)) for text, accuracy in rows}
        table = Table.of("214 DARTS genotypes (Yang et al. 2020)", self, {dataset: accuracies})
        return replace(table, is_for_reporting=True, noise=_NOISE)

    def table_files(self) -> Sequence[Published]:
        return (TABLE,)


def _costs(architecture: Architecture, shape: Shape) -> list[int]:
    fixed, by_choice = layout.costs(shape)
    return (fixed + by_choice[range(genotype.EDGES), architecture].sum(0)).tolist()
