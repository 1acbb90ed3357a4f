"""Turns a part's attributes into tensors and plain values that load with `weights_only=True`, and back."""

import copy
import random
from collections import deque
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_PLAIN = (type(None), bool, int, float, str)
_MUTABLE = (Tensor, np.ndarray, dict, list, set, deque)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, bytes)}


class StateCodec:
    """`shared` objects belong to the harness, which saves them itself: only their position is stored."""

    def __init__(self, shared: Iterable[object]) -> None:
        self.shared = list(shared)
        self.positions = {id(item): position for position, item in enumerate(self.shared)}

    def save(self, value: Any) -> Any:
        """An object that is met twice gets one record, which pickling keeps as one, and is restored as one object."""
        records: dict[int, Any] = {}

        def save_once(item: Any) -> Any:
            if not isinstance(item, _MUTABLE):
                return self._save(item, save_once)
            if id(item) not in records:
                records[id(item)] = self._save(item, save_once)
            return records[id(item)]

        return save_once(value)

    def _save(self, value: Any, save: Callable[[Any], Any]) -> Any:
        if type(value) in _PLAIN:
            return value
        if id(value) in self.positions:
            return "shared", self.positions[id(value)]
        if isinstance(value, Tensor):
            return "tensor", value.detach().clone(), value.device.type
        if isinstance(value, np.ndarray):
            return "array", torch.from_numpy(value.copy())
        if isinstance(value, np.generic):
            return "scalar", torch.from_numpy(np.array(value))
        if isinstance(value, np.random.Generator):
            return "rng", value.bit_generator.state
        if isinstance(value, torch.Generator):
            return "torch rng", value.get_state()
        if isinstance(value, random.Random):
            return "python rng", value.getstate()
        if hasattr(value, "state_dict"):
            return "stateful", copy.deepcopy(value.state_dict())
        if isinstance(value, dict):
            return "dict", [(save(key), save(item)) for key, item in value.items()]
        if isinstance(value, deque):
            return "deque", [save(item) for item in value], value.maxlen
        if type(value) in _COLLECTIONS.values():
            return type(value).__name__, [save(item) for item in value]
        if isinstance(value, FunctionType | MethodType):
            return "function", None
        raise TypeError(
            f"an attribute of type {type(value).__name__} cannot be saved. Keep state in tensors, arrays, numbers, "
            "lists, tuples, sets, dicts and deques, or in an object with state_dict and load_state_dict"
        )

    def restore(self, saved: Any, current: Any = None) -> Any:
        """The saved value. Objects that others may point to, such as parameters, are filled in place."""
        objects: dict[int, Any] = {}

        def restore_once(record: Any, present: Any = None) -> Any:
            if not isinstance(record, tuple):
                return record
            if record[0] == "function" or id(record) not in objects:
                objects[id(record)] = self._restore(record, present, restore_once)
            return objects[id(record)]

        return restore_once(saved, current)

    def _restore(self, saved: tuple[Any, ...], current: Any, restore: Callable[..., Any]) -> Any:
        kind, content = saved[:2]
        match kind:
            case "shared":
                return self.shared[content]
            case "tensor" if isinstance(current, Tensor) and current.requires_grad and current.is_leaf:
                current.detach().copy_(content)
            case "tensor":
                return content.to(saved[2], copy=True)
            case "array":
                return content.numpy().copy()
            case "scalar":
                return content.numpy()[()]
            case "dict":
                known = current if isinstance(current, dict) else {}
                pairs = [(restore(key), item) for key, item in content]
                items = {key: restore(item, known.get(key)) for key, item in pairs}
                known.clear()
                dict.update(known, items)
                return known
            case "deque":
                return deque(map(restore, content), saved[2])
            case _ if kind in _COLLECTIONS:
                before = dict(enumerate(current)) if isinstance(current, list | tuple) else {}
                return _COLLECTIONS[kind](restore(item, before.get(at)) for at, item in enumerate(content))
            case _ if current is None:
                raise TypeError("modules, optimizers, generators and functions must be created in setup()")
            case "rng":
                current.bit_generator.state = content
            case "torch rng":
                current.set_state(content)
            case "python rng":
                current.setstate(content)
            case "stateful":
                current.load_state_dict(copy.deepcopy(content))
        return current


def tensor_bytes(value: Any) -> int:
    """The size of all tensors in nested dicts, lists and tuples."""
    if isinstance(value, Tensor):
        return value.nbytes
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(tensor_bytes, value)) if isinstance(value, list | tuple) else 0


def modules_and_weights(supernet: Any) -> list[object]:
    """Everything in a supernet that a part might keep a reference to."""
    modules = list(supernet.modules()) if isinstance(supernet, nn.Module) else [supernet]
    return [*modules, *supernet.parameters(), supernet.operations, *supernet.operations.values()]
