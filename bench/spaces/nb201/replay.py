"""One recorded forward and backward pass that serves every route, because the route is its data.

A method sees the usual differentiable logits. Only the weights that a route uses get a gradient, so the optimizer and
every add-on leave the others alone, as they do on the plain path.
"""

import copy
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from bench.devices.graphs import capture
from bench.devices.hardware import compile_for_each_shape
from bench.spaces.nb201.architecture import EDGES, Architecture, live
from bench.spaces.nb201.gated import COLUMNS, controls_of, gated_logits, is_single
from methods.contract import Route
from methods.precision import float32_roundings

if TYPE_CHECKING:
    from bench.spaces.nb201.supernet import CellSupernet

MOST_RECORDINGS = 4
"""Each holds the activations of a pass. The built-in methods need up to three."""

GatedPass = Callable[[Tensor, Tensor], Tensor]
"""From images and controls to logits."""


class _Recording:
    """The pass for one shape of batch. Its inputs and outputs keep their addresses."""

    def __init__(self, supernet: "CellSupernet", run: GatedPass, images: Tensor, trains_gates: bool) -> None:
        self.images = images.clone()
        self.controls = supernet.bias.new_zeros(len(EDGES), COLUMNS, requires_grad=trains_gates)
        self.inputs = [*supernet.parameters(), *([self.controls] if trains_gates else [])]
        self.logits, self.slope = (supernet.bias.new_zeros(len(images), len(supernet.bias)) for _ in range(2))
        self.gradients = supernet.bias.new_zeros(sum(each.numel() for each in self.inputs))
        self.layouts, start = [], 0
        for each in self.inputs:
            self.layouts.append((each.shape, each.stride(), start))
            start += each.numel()
        self.holds: object = None
        """The call whose activations are in memory."""
        self._run = partial(run, self.images, self.controls)
        self._attached: list[Tensor] = []
        self._replay_forward, self._replay_backward = capture([self._forward, self._backward], images.device)

    def _forward(self) -> None:
        with torch.enable_grad():
            self._attached[:] = [self._run()]
        self.logits.copy_(self._attached[0].detach())

    def _backward(self) -> None:
        gradients = torch.autograd.grad(self._attached.pop(), self.inputs, self.slope)
        torch._foreach_copy_([self.gradients.as_strided(*layout) for layout in self.layouts], gradients)

    def forward(self, call: object, images: Tensor, controls: Tensor) -> Tensor:
        self.images.copy_(images)
        self.controls.copy_(controls)
        self._replay_forward()
        self.holds = call
        return self.logits.clone()

    def backward(self, slope: Tensor, positions: list[int]) -> list[Tensor]:
        """The gradients of some inputs, as views of one copy, since the next replay overwrites the original."""
        self.slope.copy_(slope)
        self._replay_backward()
        self.holds = None
        gradients = self.gradients.clone()
        return [gradients.as_strided(*self.layouts[position]) for position in positions]


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(
        call: Any, supernet: "CellSupernet", recording: _Recording, used: list[int], images: Tensor, *inputs: Tensor
    ) -> Tensor:
        """`inputs` are the controls, and then the weights at the positions `used`."""
        call.supernet, call.recording, call.used, call.token = supernet, recording, used, object()
        call.save_for_backward(images, *inputs)
        return recording.forward(call.token, images, inputs[0])

    @staticmethod
    def backward(call: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        images, controls, *weights = call.saved_tensors
        trained = [controls] if controls.requires_grad else []
        if torch.is_grad_enabled():
            # A gradient that is to be differentiated again needs a graph of its own.
            logits = gated_logits(call.supernet, images, controls, single=False)
            gradients = list(torch.autograd.grad(logits, [*trained, *weights], slope, create_graph=True))
        else:
            if call.recording.holds is not call.token:
                call.recording.forward(call.token, images, controls)
            gradients = call.recording.backward(slope, [-1] * len(trained) + call.used)
        return *[None] * (5 - len(trained)), *gradients


class Replay:
    """Set as `Supernet.replay`. It declines the passes that it cannot serve, and those then run eagerly."""

    def __init__(
        self, supernet: "CellSupernet", *, compiled: bool, recording: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        self.supernet, self.recording = supernet, recording
        self.run = partial(gated_logits, fuse=compile_for_each_shape) if compiled else gated_logits
        self.weights = list(supernet.parameters())
        # A twin on the same memory. Autograd ties a weight to the stream of its first use, which a capture cannot join.
        self.twin = copy.deepcopy(supernet, {id(weight): nn.Parameter(weight.detach()) for weight in self.weights})
        self.addresses = [weight.data_ptr() for weight in self.weights]
        choices = {weight: choice for choice, weights in supernet.operations.items() for weight in weights}
        self.choices = [choices.get(weight) for weight in self.weights]
        self.recordings: dict[tuple[Any, ...], _Recording] = {}
        self.notice: str | None = None

    def __call__(self, images: Tensor, route: Route, chosen: Architecture | Tensor | None) -> Tensor | None:
        """If the path is on the GPU, the weights that it does not use get zeros for gradients."""
        path = (None if isinstance(chosen, Tensor) else chosen) if isinstance(route, Tensor) else live(route)
        if not torch.is_grad_enabled() or not (isinstance(route, Tensor) or any(live(route))):
            return None
        controls, single = (
            controls_of(route, chosen).to(self.supernet.bias, non_blocking=True),
            is_single(route, chosen),
        )
        # A graph keeps the kernels that were chosen at its capture, with or without TF32.
        kind = images.shape, images.dtype, controls.requires_grad, single, float32_roundings()
        if reason := self._obstacle(images, kind):
            if self.notice is None:
                self.notice = f"The method runs eagerly, since it {reason}."
                logging.getLogger(__name__).warning(self.notice)
            return None
        if kind not in self.recordings:
            run = partial(self.run, self.twin, single=single)
            with self.recording(), torch.no_grad():
                self.recordings[kind] = _Recording(self.twin, run, images, controls.requires_grad)
        used = [
            position
            for position, choice in enumerate(self.choices)
            if self.weights[position].requires_grad and (choice is None or path is None or path[choice[0]] == choice[1])
        ]
        weights = (self.weights[position] for position in used)
        return _Replayed.apply(self.supernet, self.recordings[kind], used, images, controls, *weights)

    def _obstacle(self, images: Tensor, kind: tuple[Any, ...]) -> str | None:
        if self.supernet.run.watchers:
            return "watches the convolutions"
        if self.supernet.is_altered():
            return "has changed the network"
        if images.requires_grad:
            return "differentiates by the images"
        if [weight.data_ptr() for weight in self.weights] != self.addresses:
            return "has moved weights to other memory"
        if kind not in self.recordings and len(self.recordings) == MOST_RECORDINGS:
            return f"makes more than {MOST_RECORDINGS} kinds of pass"
        return None
