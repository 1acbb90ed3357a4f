"""What a ranker is given, and what it must provide. Like any part, it never sees ground truth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

from methods.contract import Batch, Declared, Path, SearchSpace, Supernet
from methods.settings import Range, Settings, setting

Needs = Literal["nothing", "a supernet", "gates"]
Score = float | Tensor | Sequence[float]
"""Higher is better. Several numbers are combined as several rankers are."""


class RankerSettings(Settings):
    weight: float = setting(1.0, "how much it counts beside the method's other rankers", gt=0, le=1000)


def width_setting(default: int | None, description: str = "width") -> Any:
    return setting(default, description, ge=1, le=512, miniature=2)


def size_setting(default: int | None) -> Any:
    return setting(default, "side to which larger images are averaged down", ge=4, le=1024)


def images_setting(default: int, description: str, tune: Range) -> Any:
    return setting(default, description, ge=2, le=4096, tune=tune, miniature=4)


class NetworkSettings(RankerSettings):
    """The networks that a ranker looks at, whatever the supernet's size."""

    channels: int | None = width_setting(None, "width; by default the benchmark's")
    cells: int | None = setting(None, "cells in a stage; by default the benchmark's", ge=1, le=50, miniature=1)
    size: int | None = size_setting(None)
    draws: int = setting(1, "draws of weights and images over which the score is averaged", ge=1, le=100)


class Block(NamedTuple):
    module: nn.Module
    is_searched: bool
    """False for a fixed block between searched ones."""


class Networks(Protocol):
    """Untrained stand-alone networks of one size, and training images for them."""

    def build(self, path: Path) -> nn.Module:
        """A new copy, which the caller may change. Its BN uses the batch's statistics."""

    def blocks(self, network: nn.Module) -> list[Block]:
        """Its top-level modules, from the first to the last that holds a choice."""

    def batch(self, count: int, number: int = 0) -> Batch:
        """The same for every architecture. Another `number` gives other images."""

    def size(self, path: Path) -> int: ...

    def flops(self, path: Path) -> int: ...


@dataclass(frozen=True)
class RankerContext:
    space: SearchSpace
    networks: Callable[[NetworkSettings], Networks]
    supernet: Supernet | None
    """After training. None in a method without a sampler."""
    inherited: Callable[[str, Sequence[Path]], np.ndarray]
    """The supernet's `accuracy`, `loss`, `probe` or `smoothed` score of each path, with higher as better."""
    gates: Callable[[], Tensor | None]
    """The sampler's learned share of each operation."""


class Ranker(Declared, ABC):
    """Scores architectures. `rng` starts anew for each one, so that all meet the same luck."""

    Settings = RankerSettings
    passes = "0"
    needs: ClassVar[Needs] = "nothing"

    def __init__(self, context: RankerContext, settings: Any, rng: np.random.Generator) -> None:
        self.context = context
        self.settings = settings
        self.rng = rng

    @cached_property
    def networks(self) -> Networks:
        """Of the size in its settings, if those derive from `NetworkSettings`, and else of the benchmark's."""
        return self.context.networks(self.settings if isinstance(self.settings, NetworkSettings) else NetworkSettings())

    @abstractmethod
    def score(self, path: Path) -> Score:
        """One that is not finite puts the architecture last."""

    def scores(self, paths: Sequence[Path]) -> Sequence[Score] | np.ndarray:
        """A ranker that needs a supernet is asked for many at once."""
        return [self.score(path) for path in paths]
