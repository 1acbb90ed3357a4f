"""A supernet, its optimizer and its batches, stepped by a method."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor

from bench.data.images import Images
from bench.devices.graphs import capture
from bench.spaces.registry import load_space
from bench.spaces.space import Architecture, Shape
from bench.spaces.supernet import Supernet
from bench.training import randomness
from bench.training.batches import Feed, Pixels
from bench.training.settings import EAGER, GpuSettings, NetworkSettings, TrainSettings
from bench.training.sgd import LeanSGD
from methods.contract import Context, Judge, Part, Route, Sampler
from methods.errors import DivergedError
from methods.method import Method, ignores_routes, section_of

Parts = Sequence[tuple[type[Part], Any]]
"""The class and settings of a sampler, and then of each add-on."""


@dataclass
class Workload:
    """The images on the device, in the precision of the run."""

    images: Images
    device: torch.device
    dtype: torch.dtype

    @cached_property
    def train(self) -> Pixels:
        return Pixels(self.images, self.images.train, self.device, self.dtype)

    @cached_property
    def valid(self) -> Pixels:
        return Pixels(self.images, self.images.valid, self.device, self.dtype)


def shape_of(network: NetworkSettings, images: Images) -> Shape:
    _, height, width, image_channels = images.train.images.shape
    return Shape(network.channels, network.cells, images.classes, image_channels, height, width)


class Fixed(Sampler):
    """Trains the one architecture that is given in place of its settings, until `path` is changed."""

    def setup(self) -> None:
        self.path: Architecture = self.settings

    def draw(self) -> list[Route]:
        return [self.path]

    def pick(self, judge: Judge) -> Architecture:
        return self.path


class Trainer:
    def __init__(
        self,
        workload: Workload,
        network: NetworkSettings,
        settings: TrainSettings,
        parts: Parts,
        seed: int,
        *,
        build: Callable[[Shape, int], Supernet] | None = None,
        in_turns: bool = False,
        gpu: GpuSettings = EAGER,
        compiling: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        """`build` makes the supernet from a shape and a seed. By default it is the default space's."""
        self.settings, self.device = settings, workload.device
        randomness.seed_globals(seed)
        weights_seed = randomness.derived_seed(seed, "weights")
        self.dtype = torch.promote_types(workload.dtype, torch.float32)
        self.supernet = (build or load_space().supernet)(shape_of(network, workload.images), weights_seed)
        self.supernet.to(self.device, self.dtype)
        if gpu.fast:
            self.supernet.speed_up(compiled=gpu.compile, recording=compiling)
        self.replay = self.supernet.replay
        self.optimizer = LeanSGD(
            [{"params": self.supernet.parameters(), "initial_lr": settings.lr}],
            lr=settings.lr,
            momentum=settings.momentum,
            weight_decay=settings.weight_decay,
            nesterov=settings.nesterov and settings.momentum > 0,
            fused=True,
        )
        self.reset_momentum()
        self.feed = Feed(
            workload.train, settings.batch_size, seed, "training", crop=settings.crop, cutout=settings.cutout
        )
        self.validation_feed = Feed(workload.valid, settings.batch_size, seed, "validation", crop=settings.crop)
        self.context = Context(
            self.supernet.rules,
            self.supernet,
            self.optimizer,
            self.validation_feed.next,
            train_images=len(workload.train),
            steps=settings.steps or settings.epochs * self.feed.steps_per_epoch,
            steps_per_epoch=self.feed.steps_per_epoch,
            in_turns=in_turns,
            trains=cast(type[Sampler], parts[0][0]).trains,
        )
        if self.replay:
            self.context.capture = lambda work: capture([work], self.device)[0]
        self.losses: list[Tensor] = []
        built: list[Any] = [
            part(self.context, part_settings, randomness.stream(seed, _purpose(part))) for part, part_settings in parts
        ]
        self.method = Method(self.context, built[0], built[1:], settings.clip, coast=settings.idle == "coast")
        if self.replay and not self.supernet.is_altered():
            # With coasting, a weight that a path does not use gets the zero gradient that its closed gate gives it.
            self.context.takes_one_hot = settings.idle == "coast" and all(ignores_routes(part) for part, _ in parts[1:])

    def reset_momentum(self) -> None:
        """Zero buffers give the same steps as none, and add-ons may read them before the first step."""
        for weight in self.supernet.parameters():
            self.optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)

    def step(self, lr: float | None = None) -> list[Route]:
        """One step, by default at the cosine schedule's rate. Returns what the sampler drew."""
        if self.context.supernet is not self.supernet:
            raise TypeError("context.supernet was replaced, and scoring would not follow. Put hooks on it instead")
        if lr is None:
            remaining = (1 + math.cos(math.pi * self.context.step / self.context.steps)) / 2
            lr = self.settings.final_lr + (self.settings.lr - self.settings.final_lr) * remaining
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        batch = self.feed.next(self.method.sampler.order_images() if self.feed.starts_epoch else None)
        # Handing a GPU's backward pass to another thread costs more than replaying it.
        with torch.autograd.set_multithreading_enabled(False):
            loss, routes = self.method.train_step(batch)
        self.losses.append(loss)
        # A GPU is not made to wait at every step: its losses are checked when they are logged.
        if loss.is_cpu:
            self._require_finite(loss.item())
        return routes

    def take_curves(self) -> dict[str, float]:
        """The mean loss since the last call, the latest rate and the method's diagnostics."""
        loss = torch.stack(self.losses).mean().item()
        self.losses.clear()
        self._require_finite(loss)
        return {"train_loss": loss, "lr": self.optimizer.param_groups[0]["lr"], **self.method.diagnostics()}

    def costs(self) -> dict[str, float]:
        return {"steps": self.context.step, **self.supernet.passes, "method_state_bytes": self.method.state_bytes()}

    def notices(self) -> dict[str, str]:
        """For result.json: why a method that was meant to replay a graph did not."""
        return {"notice": self.replay.notice} if self.replay and self.replay.notice else {}

    def state_dict(self) -> dict[str, Any]:
        state = {name: copy.deepcopy(owner.state_dict()) for name, owner in self._stateful().items()}
        losses = [loss.item() for loss in self.losses]
        state |= {
            "shape": list(self.supernet.shape),
            "counts": dict(self.supernet.passes),
            "losses": losses,
            "random": randomness.global_state(self.device),
        }
        return state | self.notices()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, owner in self._stateful().items():
            owner.load_state_dict(copy.deepcopy(state[name]))
        self.supernet.passes = dict(state["counts"])
        if self.replay:
            self.replay.notice = state.get("notice")
        self.losses = [torch.tensor(loss, dtype=self.dtype, device=self.device) for loss in state["losses"]]
        randomness.restore_globals(state["random"], self.device)

    def _stateful(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("supernet", "optimizer", "feed", "validation_feed", "method")}

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(f"The loss is {loss} at step {self.context.step}. Lower train.lr, or check the method.")


def _purpose(part: type[Part]) -> str:
    """Samplers share a stream, so that those with the same rule train the same paths."""
    return "sampling" if issubclass(part, Sampler) else f"add-on {section_of(part)}"
