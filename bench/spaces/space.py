"""A search space. Its operations and `build` are all that it must give: the rest has a general form, here.

PyTorch is imported only where a network is needed, so that looking an architecture up stays quick.
"""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from methods.errors import UserError, suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from torch import nn

    from bench.fetching.downloads import Published
    from bench.spaces.costs import Costs
    from bench.spaces.supernet import Supernet
    from bench.spaces.table import Table
    from methods.contract import SearchSpace

Architecture = tuple[int, ...]
"""The position of the chosen operation on each edge."""
Choose = Callable[[int, Sequence["nn.Module"]], "nn.Module"]
"""Given an edge and a module for each of its operations, returns the module that stands in that place."""

MOST_LISTED = 200_000
"""A larger space is sampled, and never listed."""
_WRAPPING = re.compile(r"""np\.\w+|array|tensor|[][()'",]""")
_NUMBERS = re.compile(r"\d+(\.0*)?(\s+\d+(\.0*)?)*", re.ASCII)


def unwrapped(value: object) -> str:
    """As it prints, without the brackets, quotes and commas of a list, an array or a tensor."""
    return _WRAPPING.sub(" ", str(value)).strip()


class Shape(NamedTuple):
    """The size of a network: `network.channels` and `network.cells`, and what its images decide."""

    channels: int = 16
    cells: int = 1
    classes: int = 10
    image_channels: int = 3
    height: int = 32
    width: int = 32


class EncodingNeededError(UserError):
    """Numbers were given without the encoding that says which architecture they mean."""


class Drawing(Protocol):
    caption: str
    width: float

    def draw(self, axes: "Axes", architecture: Architecture, left: float, top: float) -> None:
        """Within `width` units to the right of that point, and one above it."""

    def legend(self, axes: "Axes") -> dict[str, Any]:
        """A handle for each label."""


class Space(ABC):
    operations: ClassVar[Sequence[Sequence[str]]]
    """The names of the operations on each edge. An edge is any place where the network has a choice."""
    shape: ClassVar[Shape] = Shape()
    """The size at which its architectures are trained alone."""
    recipe: ClassVar[Mapping[str, Any]] = {}
    """The `train.*` settings of `oglbench retrain`, by their short names."""
    channels_last: ClassVar[bool] = False
    """Faster, but modules that flatten with `view` cannot take it."""
    datasets: ClassVar[tuple[str, ...]] = ()
    """Those for which `table` has ground truth."""
    encodings: ClassVar[tuple[str, ...]] = ("digits",)
    has_flops_row: ClassVar[bool] = True
    """Whether FLOPs say more than the size, and so are a reference row."""
    drawing: ClassVar[Drawing | None] = None
    version: ClassVar[int] = 1
    """Of a built-in space. Raise it for a change that a run of a few steps would not show."""
    amplifies_rounding: ClassVar[bool] = False
    """Of a built-in space. Its fingerprints then take smaller steps and coarser scores, so that CPUs agree on them."""

    def __init__(self, name: str, source: str | None = None) -> None:
        """`name` loads it again, and `source` is the digest of a user's code."""
        self.name, self.source = name, source
        self.choices = tuple(map(len, self.operations))
        self._costs: dict[Shape, Costs] = {}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @abstractmethod
    def build(self, choose: Choose, shape: Shape) -> "nn.Module":
        """A network from images to logits. The same code makes the supernet and each stand-alone network."""

    # Networks

    def network(self, architecture: Architecture, shape: Shape) -> "nn.Module":
        return self.build(lambda edge, options: options[architecture[edge]], shape)

    def supernet(self, shape: Shape, seed: int = 0) -> "Supernet":
        from bench.spaces.modular import ModularSupernet

        return ModularSupernet(self, shape, seed)

    def auxiliary_head(self, network: "nn.Module", shape: Shape) -> tuple["nn.Module", "nn.Module"]:
        """For `train.auxiliary`: a module of this stand-alone network, and a new classifier of its output."""
        raise UserError(f"The networks of {self.title} have no auxiliary head. Set train.auxiliary=0.")

    def rules(self, shape: Shape) -> "SearchSpace":
        """The space as methods see it. Where choices depend on each other, return a subclass that knows how."""
        from methods.contract import SearchSpace

        return SearchSpace(self.choices, partial(self.size, shape=shape))

    def size(self, architecture: Architecture, shape: Shape) -> int:
        """The parameters of the stand-alone network."""
        return self._measured(shape).size(architecture)

    def flops(self, architecture: Architecture, shape: Shape) -> int:
        """The multiply-adds of its convolutions and linear layers, for one image."""
        return self._measured(shape).flops(architecture)

    def _measured(self, shape: Shape) -> "Costs":
        from bench.spaces.costs import Costs

        if shape not in self._costs:
            self._costs[shape] = Costs(self, shape)
        return self._costs[shape]

    # Architectures

    @cached_property
    def count(self) -> int:
        return math.prod(self.choices)

    @cached_property
    def all(self) -> Sequence[Architecture] | None:
        """In the order of `index`. None if there are too many."""
        return tuple(itertools.product(*map(range, self.choices))) if self.count <= MOST_LISTED else None

    def index(self, architecture: Architecture) -> int:
        position = 0
        for operation, count in zip(architecture, self.choices, strict=True):
            position = position * count + operation
        return position

    def holds(self, path: Sequence[int]) -> bool:
        return len(path) == len(self.choices) and all(0 <= at < n for at, n in zip(path, self.choices, strict=True))

    def live(self, architecture: Architecture) -> Architecture:
        """Without the operations that cannot affect the output."""
        return architecture

    def canonical(self, architecture: Architecture) -> Architecture:
        """The one that stands for all that have the same live layers in the same order. Rankers compute it alone."""
        return self.live(architecture)

    def network_key(self, architecture: Architecture) -> str:
        """Equal for architectures that are one network when trained alone. The tuning fifth never splits those."""
        return self.format(architecture)

    def computation(self, architecture: Architecture) -> str:
        """Equal for architectures that compute the same with a supernet's weights. Those are scored once."""
        return self.format(architecture)

    def collapsed(self, architecture: Architecture) -> bool:
        """Whether a pick has nothing left to learn with."""
        return False

    def counterpart(self, edge: int, operation: int) -> int:
        """Another operation of the edge, as like this one as there is."""
        return max(operation - 1, 0) if operation == self.choices[edge] - 1 else operation + 1

    def sequence(self) -> list[Architecture]:
        """Four overlapping architectures for `oglbench forget`: the last operations, and three with some swapped."""
        last = [count - 1 for count in self.choices]
        return [
            tuple(self.counterpart(edge, at) if edge % 3 == turn else at for edge, at in enumerate(last))
            for turn in (None, 0, 1, 2)
        ]

    # Text

    def format(self, architecture: Architecture) -> str:
        return "|".join(names[at] for names, at in zip(self.operations, architecture, strict=True))

    def parse(self, text: str) -> Architecture:
        """What `format` writes, in any letter case and with any spaces."""
        given = [name.strip() for name in text.lower().strip(" |").split("|")]
        if len(given) != len(self.choices):
            raise self._not_an_architecture(text)
        known = [[name.lower() for name in names] for names in self.operations]
        for name, names in zip(given, known, strict=True):
            if name not in names:
                raise UserError(f"{text[:200]!r} has the unknown operation '{name[:80]}'. {suggest(name, names)}")
        return tuple(names.index(name) for name, names in zip(given, known, strict=True))

    def read(self, value: object, encoding: str | None = None) -> Architecture:
        """As `parse`, and also as other tools write it: here, as the operations' numbers."""
        self.check_encoding(encoding)
        try:
            return self.parse(str(value))
        except UserError:
            if not _NUMBERS.fullmatch(bare := unwrapped(value)):
                raise
        numbers: Sequence[str] = [number.partition(".")[0] for number in bare.split()]
        if len(numbers) == 1 and len(self.choices) > 1:
            # A spreadsheet drops leading zeros.
            numbers = numbers[0].zfill(len(self.choices))
        if any(len(number) > 9 for number in numbers) or not self.holds(path := tuple(map(int, numbers))):
            raise self._not_an_architecture(str(value))
        return path

    def resembles(self, value: object) -> bool:
        """Whether this is written as architectures are, rightly or not, and so is no name of a column."""
        return "|" in str(value) or bool(_NUMBERS.fullmatch(unwrapped(value)))

    def in_order(self, encoding: str) -> Sequence[Architecture] | None:
        """Every architecture, from the encoding's smallest number to its largest."""
        return self.all

    def check_encoding(self, encoding: str | None) -> None:
        if encoding is not None and encoding not in self.encodings:
            raise UserError(
                f"--encoding says how architectures are numbered, and {self.title} has no {encoding!r}. "
                f"{suggest(encoding, self.encodings)}"
            )

    def _not_an_architecture(self, text: str) -> UserError:
        example = self.format(self.sequence()[1])
        return UserError(f"{text[:200]!r} is not an architecture of {self.title}. Write one like '{example}'.")

    @property
    def title(self) -> str:
        return re.split(r"[/\\]", self.name)[-1]

    # Ground truth

    def table(self, dataset: str) -> "Table":
        """For one of `datasets`."""
        raise NotImplementedError(f"{self.title} lists '{dataset}' in its datasets, and must define table()")

    def table_files(self) -> Sequence["Published"]:
        """What `table` would download."""
        return ()
