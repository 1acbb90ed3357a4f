"""Which parameters share a gradient space, and how their entries are laid out as vectors."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ogl.projection import Basis, span
from ogl.settings import Settings
from ogl.space import GradientSpace


class Unit:
    """Parameters that share one space. They are read as one vector, or with `unit="filter"` as one per filter."""

    def __init__(self, parameters: list[Tensor], settings: Settings, by_task: bool, seed: int) -> None:
        first = parameters[0]
        if any(parameter.is_complex() for parameter in parameters):
            raise ValueError("OGL cannot protect complex parameters: leave them out of `operations`")
        if any((parameter.dtype, parameter.device) != (first.dtype, first.device) for parameter in parameters):
            raise ValueError("an operation's parameters differ in dtype or device: align them, or use unit='tensor'")
        self.parameters = parameters
        self._is_lone = len(parameters) == 1
        self.freezes = first.ndim <= 1 and settings.vectors == "freeze"
        self._size = size = sum(map(Tensor.numel, parameters))
        by_filter = settings.unit == "filter" and first.ndim > 1
        self.shape = (first.shape[0], size // first.shape[0]) if by_filter else (size,)
        self._vector_strides = (self.shape[-1], 1) if by_filter else (1,)
        self.space = GradientSpace(
            self.shape, settings, by_task=by_task, seed=seed, dtype=first.dtype, device=first.device
        )
        # Entries go in memory order, so that a lone tensor is read and written in place.
        self._channels_last = [parameter.is_contiguous(memory_format=torch.channels_last) for parameter in parameters]

    def is_viewable(self, tensor: Tensor) -> bool:
        if not self._is_lone or tensor.dtype != self.space.dtype:
            return False
        if self._channels_last[0]:
            return tensor.is_contiguous(memory_format=torch.channels_last)
        return tensor.is_contiguous()

    def has_gradient(self) -> bool:
        if self._is_lone:
            return self.parameters[0].grad is not None
        return any(parameter.grad is not None for parameter in self.parameters)

    def copy_weights(self) -> Tensor:
        if sum(map(Tensor.numel, self.parameters)) != self._size:
            raise ValueError(
                "a protected parameter was resized in place, and no longer fits its gradient space: "
                "put a new nn.Parameter into the optimizer's group instead"
            )
        return self.read(self.parameters).clone()

    def gradients(self) -> list[Tensor]:
        """Dense gradients, with zeros for parameters that have none."""
        return [_dense_gradient(parameter) for parameter in self.parameters]

    def read(self, tensors: Sequence[Tensor]) -> Tensor:
        """The parameters or their gradients as vectors: a view where that is possible, and else a copy."""
        if self.is_viewable(tensors[0]):
            return tensors[0].as_strided(self.shape, self._vector_strides)
        return torch.cat([part.reshape(-1) for part in self._ordered(tensors)]).to(self.space.dtype).view(self.shape)

    def write(self, tensors: Sequence[Tensor], vectors: Tensor) -> None:
        """Carry changes to what `read(tensors)` returned back into the tensors."""
        if not self.is_viewable(tensors[0]):
            pieces = vectors.view(-1).split([tensor.numel() for tensor in tensors])
            for part, piece in zip(self._ordered(tensors), pieces, strict=True):
                part.copy_(piece.view(part.shape))

    def _ordered(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [t.permute(0, 2, 3, 1) if last else t for t, last in zip(tensors, self._channels_last, strict=True)]

    def movable_basis(self) -> Basis:
        """The basis, cut down to the parameters that have a gradient, since the others must not move."""
        basis = self.space.basis
        if self._is_lone or all(parameter.grad is not None for parameter in self.parameters):
            return basis
        movable = self.read([torch.full_like(parameter, parameter.grad is not None) for parameter in self.parameters])
        rows = basis.dense() * movable
        # A base vector that lies in the idle parameters leaves only rounding noise here, which `span` would scale up.
        rows = rows[rows.norm(dim=1) > torch.finfo(rows.dtype).eps ** 0.5]
        return Basis(span(rows).rows * movable)

    def directions(self, parameter: Tensor) -> Tensor:
        """The entries of each base vector that belong to this parameter, in the parameter's own order."""
        index = [id(member) for member in self.parameters].index(id(parameter))
        rows = self.space.basis.dense().clone()
        if not self._is_lone:
            rows = rows.split([member.numel() for member in self.parameters], dim=1)[index]
        shape = self._ordered(self.parameters)[index].shape[len(self.shape) - 1 :]
        directions = rows.reshape(rows.shape[0], *shape)
        return directions.movedim(-1, -3) if self._channels_last[index] else directions

    def state_dict(self) -> dict[str, Any]:
        return {"channels_last": list(self._channels_last), "space": self.space.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._channels_last = list(state["channels_last"])
        self.space.load_state_dict(state["space"])


def _dense_gradient(parameter: Tensor) -> Tensor:
    gradient = parameter.grad
    if gradient is None:
        return torch.zeros_like(parameter)
    return gradient.to_dense() if gradient.is_sparse else gradient


def partition(parameters: Iterable[Tensor], operations: list[list[Tensor]], settings: Settings) -> list[list[Tensor]]:
    """Split the operations, and any of `parameters` outside them, into the groups that get one space each."""
    listed = {parameter for operation in operations for parameter in operation}
    groups = []
    for operation in operations + [[parameter] for parameter in parameters if parameter not in listed]:
        joined = []
        for parameter in operation:
            rule = settings.vectors if parameter.ndim <= 1 else "project"
            if rule == "free" or not parameter.numel():
                continue
            if rule == "project" and settings.unit == "operation":
                joined.append(parameter)
            else:
                groups.append([parameter])
        if joined:
            groups.append(joined)
    return groups
