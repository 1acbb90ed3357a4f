"""The supernet of any space that is built from ordinary modules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from bench.spaces.copying import copy_network
from bench.spaces.reuse import reusing_outputs
from bench.spaces.space import Architecture, Choose, Shape, Space
from bench.spaces.strided import subsample_first
from bench.spaces.supernet import Supernet
from methods.contract import Route, Watcher


@dataclass
class _Routing:
    """What the current pass runs. All the choices of a supernet share one."""

    path: Architecture | None = None
    gates: Sequence[Tensor] | None = None


class Choice(nn.Module):
    """Stands in one place of the supernet, and holds every operation of its edge."""

    def __init__(self, edge: int, options: Sequence[nn.Module], routing: _Routing) -> None:
        super().__init__()
        self.edge, self.options, self.routing = edge, nn.ModuleList(options), routing

    def forward(self, *inputs: Any, **named: Any) -> Any:
        path, gates = self.routing.path, self.routing.gates and self.routing.gates[self.edge]
        if path is None:
            weighted = zip(cast(Tensor, gates).unbind(), self.options, strict=False)
            # Each gets copies, since an operation may work in place.
            return sum(gate * option(*map(_copied, inputs), **named) for gate, option in weighted)
        output = self.options[path[self.edge]](*inputs, **named)
        if not isinstance(gates, Tensor):
            return output
        return output * (gate := gates[path[self.edge]]) + (gates.sum() - gate)


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


@contextmanager
def precision_of(images: Tensor) -> Iterator[torch.dtype]:
    """Autocast for images in bfloat16. It gives the type that logits have."""
    wide = torch.promote_types(images.dtype, torch.float32)
    with nullcontext() if images.dtype == wide else torch.autocast(images.device.type, images.dtype):
        yield wide


class ModularSupernet(Supernet):
    def __init__(
        self, space: Space, shape: Shape, seed: int, build: Callable[[Choose, Shape], nn.Module] | None = None
    ) -> None:
        """`build` takes the place of the space's own."""
        super().__init__(space, shape)
        self.routing = _Routing()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network = (build or space.build)(self._choose, shape)
        if not isinstance(self.network, nn.Module):
            raise TypeError(f"build() must return an nn.Module, not {type(self.network).__name__}")
        subsample_first(self.network)
        if space.channels_last:
            self.network.to(memory_format=torch.channels_last)
        self._share_weights()
        self.convolutions = {each.weight: each for each in self.network.modules() if isinstance(each, nn.Conv2d)}
        for layer in self.network.modules():
            if isinstance(layer, nn.Linear) and layer.out_features == shape.classes:
                layer.register_forward_pre_hook(self._keep_features)
        self.mark_as_built()

    def _share_weights(self) -> None:
        _forget_statistics(self.network)
        self.operations = self._operations()

    def _choose(self, edge: int, options: Sequence[nn.Module]) -> nn.Module:
        choices, options = self.space.choices, list(options)
        if edge not in range(len(choices)):
            raise ValueError(f"choose() was given the edge {edge!r}, and the edges are 0 to {len(choices) - 1}")
        if len(options) != choices[edge]:
            raise ValueError(f"edge {edge} has {choices[edge]} operations, and choose() got {len(options)} modules")
        if any(isinstance(inner, Choice) for option in options for inner in option.modules()):
            raise ValueError(f"an operation of edge {edge} holds another choice, and choices cannot be nested")
        return Choice(edge, options, self.routing)

    def _operations(self) -> dict[tuple[int, int], list[nn.Parameter]]:
        """A weight that several operations use counts as shared by all, like those outside the choices."""
        found = [module for module in self.network.modules() if isinstance(module, Choice)]
        if unused := sorted(set(range(len(self.space.choices))) - {choice.edge for choice in found}):
            raise ValueError(f"the network holds no module from choose() for edge {unused[0]}")
        users: dict[nn.Parameter, set[tuple[int, int]]] = {}
        for choice in found:
            for operation, option in enumerate(choice.options):
                for weight in option.parameters():
                    users.setdefault(weight, set()).add((choice.edge, operation))
        operations: dict[tuple[int, int], list[nn.Parameter]] = {}
        for weight, (first, *others) in users.items():
            if not others:
                operations.setdefault(first, []).append(weight)
        return operations

    def logits(self, images: Tensor, route: Route, chosen: Architecture | None) -> Tensor:
        with precision_of(images) as wide, reusing_outputs():
            if isinstance(route, Tensor):
                self.routing.path, self.routing.gates = chosen, route.to(images.device, wide).unbind()
            else:
                self.routing.path, self.routing.gates = route, None
            # With one channel, `contiguous` would keep the strides that mean channels-last.
            layout = torch.preserve_format if self.space.channels_last else torch.contiguous_format
            logits = self.network(images.clone(memory_format=layout))
        self.routing.gates = None
        if getattr(logits, "shape", None) != (wanted := (len(images), self.shape.classes)):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise ValueError(f"the network must give logits of the shape {wanted}, not {found}")
        return logits.to(wide)

    def _keep_features(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if self.seen_features is not None and inputs[0].dim() == 2:
            self.seen_features.append(inputs[0])

    @contextmanager
    def watched(self, watcher: Watcher) -> Iterator[None]:
        def tell(layer: Any, inputs: tuple[Tensor, ...]) -> None:
            watcher(layer.weight, inputs[0].detach(), layer.stride[0])

        with ExitStack() as hooks:
            for layer in self.convolutions.values():
                hooks.enter_context(layer.register_forward_pre_hook(tell))
            yield

    def patches(self, weight: nn.Parameter, x: Tensor, stride: int) -> Tensor:
        layer: Any = self.convolutions[weight]
        mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
        padded = nn.functional.pad(x, layer._reversed_padding_repeated_twice, mode)
        patches = nn.functional.unfold(padded, layer.kernel_size, layer.dilation, stride=layer.stride)[0]
        return patches if layer.groups == 1 else patches.unflatten(0, (layer.groups, -1))

    @contextmanager
    def calibrated(self, images: Tensor, architecture: Architecture) -> Iterator[None]:
        try:
            take_statistics(self.network, [images], lambda batch: self(batch, architecture))
            yield
        finally:
            _forget_statistics(self.network)

    def extract(self, architecture: Architecture) -> nn.Module:
        def chosen(module: nn.Module) -> nn.Module:
            return module.options[architecture[module.edge]] if isinstance(module, Choice) else module

        return copy_network(self.network, chosen, without=self._keep_features)


@torch.no_grad()
def take_statistics(network: nn.Module, batches: Iterable[Tensor], run: Callable[[Tensor], object]) -> None:
    """Give each BN layer running statistics: its means over these batches. The network is left in evaluation mode."""
    network.eval()
    momenta = {norm: norm.momentum for norm in network.modules() if isinstance(norm, _BatchNorm)}
    like = next(network.parameters()).detach()
    for norm in momenta:
        norm.running_mean, norm.running_var = like.new_zeros(norm.num_features), like.new_ones(norm.num_features)
        norm.num_batches_tracked = like.new_zeros((), dtype=torch.long)
        norm.track_running_stats, norm.momentum, norm.training = True, None, True
    for batch in batches:
        run(batch)
    for norm, momentum in momenta.items():
        norm.momentum, norm.training = momentum, False


def _forget_statistics(network: nn.Module) -> None:
    """Statistics that ran over many architectures would suit none of them."""
    for norm in network.modules():
        if isinstance(norm, _BatchNorm):
            norm.track_running_stats = False
            norm.running_mean = norm.running_var = norm.num_batches_tracked = None
