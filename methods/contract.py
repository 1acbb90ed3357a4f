"""What a method is given, and what it must provide.

A method is one `Sampler` and any number of `AddOn`s, and it may have rankers. Whatever a sampler or
an add-on keeps in its attributes is saved and restored for it, so it resumes with no further code.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from methods.settings import Settings

Path = tuple[int, ...]
"""One architecture: the operation chosen on each edge."""

Route = Path | Tensor
"""What a supernet runs: a path, or a matrix of gates with a row for each edge."""

Watcher = Callable[[nn.Parameter, Tensor, int], None]
"""Told the weight, input and stride of each convolution that runs."""

Trains = Literal["one path", "several paths", "a mixture"]


@dataclass(frozen=True)
class SearchSpace:
    """Its edges choose independently. A space with other rules overrides the methods that make paths."""

    choices: tuple[int, ...]
    """The number of operations on each edge."""
    size: Callable[[Path], int]
    """The parameter count of an architecture."""
    independent: ClassVar[bool] = True
    """Whether any choice of one operation for each edge is an architecture."""

    def sample(self, rng: np.random.Generator) -> Path:
        return tuple(rng.integers(self.choices).tolist())

    def cross(self, base: Path, other: Path, chance: float, rng: np.random.Generator) -> Path:
        """`base`, with each edge taken from `other` at that chance."""
        return tuple(np.where(rng.random(len(base)) < chance, other, base).tolist())

    def mutate(self, path: Path, chance: float, rng: np.random.Generator) -> Path:
        return self.cross(path, self.sample(rng), chance, rng)

    def neighbours(self, path: Path) -> list[Path]:
        """Those that differ from it on one edge."""
        changes = ((edge, other) for edge, count in enumerate(self.choices) for other in range(count))
        return [(*path[:edge], other, *path[edge + 1 :]) for edge, other in changes if other != path[edge]]

    def unlike(self, path: Path, rng: np.random.Generator) -> Path:
        """A random one that shares no operation with it, wherever an edge has a choice."""
        choices = np.array(self.choices)
        return tuple(((path + rng.integers(1, np.maximum(choices, 2))) % choices).tolist())

    def derive(self, gates: Tensor) -> Path:
        """The architecture that a matrix of gates stands for."""
        return tuple(gates.argmax(1).tolist())

    def edges_of(self, path: Path) -> Sequence[int]:
        """Those whose operations describe the architecture."""
        return range(len(path))

    @property
    def mask(self) -> Tensor:
        """The entries of a gate matrix that stand for an operation. Edges with fewer operations are padded."""
        return torch.arange(max(self.choices)) < torch.tensor(self.choices)[:, None]


class Supernet(Protocol):
    @property
    def operations(self) -> Mapping[tuple[int, int], Sequence[nn.Parameter]]:
        """The weights of each (edge, operation) that has any, across all cells."""

    def __call__(self, images: Tensor, route: Route, chosen: Path | Tensor | None = None) -> Tensor:
        """Logits. With gates and `chosen`, only those operations run, and the other gates are added as constants.

        `chosen` may be a tensor of integers, which a GPU's fast path need not wait for.
        """

    def parameters(self) -> Iterator[nn.Parameter]: ...

    def watched(self, watcher: Watcher) -> AbstractContextManager[None]: ...

    def patches(self, weight: nn.Parameter, x: Tensor, stride: int) -> Tensor:
        """What a convolution's filters see of the first image, a column for each place. Groups add a first axis."""


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    indices: np.ndarray
    """Positions in the split that the images came from."""


@dataclass
class Context:
    """The run as a method sees it. It holds no ground truth."""

    space: SearchSpace
    supernet: Supernet
    optimizer: torch.optim.Optimizer
    """The weights' optimizer, before any add-on wraps it."""
    validation_batch: Callable[[], Batch]
    train_images: int
    steps: int
    steps_per_epoch: int
    in_turns: bool = False
    """Whether architectures train one after another, each turn closed by `end_turn`."""
    step: int = 0
    """The number of steps done."""
    trains: Trains = "one path"
    """What the sampler trains in a step."""
    capture: Callable[[Callable[[], None]], Callable[[], None]] | None = None
    """On a GPU's fast path: from a function that always uses the same tensors, to the replay of its graph."""
    takes_one_hot: bool = False
    """Whether one-hot gates train just as their path does, and as fast. The path can then stay on the GPU."""

    @property
    def progress(self) -> float:
        """From 0 at the first step to 1 at the last."""
        return self.step / max(self.steps - 1, 1)

    def loss(self, batch: Batch, route: Route, chosen: Path | Tensor | None = None) -> Tensor:
        return nn.functional.cross_entropy(self.supernet(batch.images, route, chosen), batch.labels)


class Term(NamedTuple):
    """One summand of a step's loss."""

    route: Route
    weight: float


class Step(NamedTuple):
    batch: Batch
    routes: list[Route]
    """What the sampler drew."""
    logits: list[Tensor]
    """Detached, one for each term of the loss."""


@dataclass(frozen=True)
class Judge:
    """The trained supernet's opinion of architectures, on validation images."""

    score: Callable[[Sequence[Path]], np.ndarray]
    """Higher is better."""
    candidates: Sequence[Path] | None = None
    """Where only some architectures can be looked up afterwards, those."""


class Declared:
    """What every sampler, add-on and ranker says of itself."""

    Settings: ClassVar[type[Any]] = Settings
    section: ClassVar[str] = ""
    """The prefix of this part's keys, as in `ogl.rank`. By default the class name in lower case."""
    paper: ClassVar[str] = ""
    passes: ClassVar[str] = ""
    """Forward and backward passes for each step, in words."""
    version: ClassVar[int] = 1
    """Of a built-in part. Raise it for a change that a run of a few steps would not show, to retire the stored runs."""
    by_edge: ClassVar[bool] = False
    """Whether it makes architectures one edge at a time, and not through the space."""

    @classmethod
    def objection(cls, space: SearchSpace) -> str | None:
        """Why the part has no meaning in this space, if so. It is then refused before any training."""
        is_refused = cls.by_edge and not space.independent
        return "it chooses each edge by itself, and here the edges depend on each other" if is_refused else None


class Part(Declared):
    """The hooks that samplers and add-ons share, in the order in which they are called."""

    def __init__(self, context: Context, settings: Any, rng: np.random.Generator) -> None:
        self.context = context
        self.settings = settings
        self.rng = rng
        self.setup()

    def setup(self) -> None:
        """Create the part's state."""

    def watch(self) -> Watcher | None:
        """A function to call for each convolution of the training passes."""
        return None

    def extra_loss(self, batch: Batch, route: Route, logits: Tensor) -> Tensor | None:
        """A number to add to the cross-entropy of one term. These logits carry gradients."""
        return None

    def after_backward(self, step: Step) -> None:
        """Read or change the gradients, before they are clipped and applied."""

    def after_step(self, step: Step) -> None:
        """Learn from the step, for example by updating architecture logits."""

    def end_turn(self) -> None:
        """Close one architecture's turn of the sequential experiment."""

    def end_training(self) -> None:
        """Called once, after the last step. The weights that it leaves are those that are scored and saved."""

    def diagnostics(self) -> dict[str, float]:
        """Values to log as curves, under the part's section name. This must not change the state."""
        return {}


class Sampler(Part, ABC):
    """Decides which architectures train, and which one is picked."""

    passes = "1"
    trains: ClassVar[Trains] = "one path"
    sums_losses: ClassVar[bool] = False
    """Whether the losses of several routes are summed rather than averaged."""
    uniform: ClassVar[bool] = False
    """Whether it trains one uniform path a step and nothing else, so that a fixed sequence can stand in for it.

    A subclass that defines more than its pick has to say so again.
    """

    def order_images(self) -> np.ndarray | None:
        """At the start of an epoch: the training images to use, in order. None keeps the harness's shuffle."""
        return None

    @abstractmethod
    def draw(self) -> list[Route]:
        """The routes that train in this step."""

    @abstractmethod
    def pick(self, judge: Judge) -> Path:
        """The final architecture."""

    def learned_gates(self) -> Tensor | None:
        """Each operation's share of its edge, without noise, for the `gates` ranker."""
        return None


class UniformSampler(Sampler):
    """Trains one uniform path a step. Subclasses that define only their pick share one training."""

    uniform = True

    def draw(self) -> list[Route]:
        return [self.context.space.sample(self.rng)]


class AddOn(Part):
    """Changes the loss, the gradient, the update or the pick of any sampler that it suits."""

    passes = "+0"
    suits: ClassVar[tuple[Trains, ...]] = ("one path", "several paths", "a mixture")

    def wrap(self, optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
        return optimizer

    def reweigh(self, terms: list[Term]) -> list[Term]:
        return terms

    def pick(self, judge: Judge) -> Path | None:
        """The final architecture, in place of the sampler's. None leaves the pick to the parts before it."""
        return None
