"""Copies of modules. `copy.deepcopy` alone would take longer than most rankers' own work."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from torch import nn

_TABLES = {OrderedDict, dict, set}
_PLAIN = {bool, int, float, str, type(None)}

StandIn = Callable[[nn.Module], nn.Module]


def copy_network(network: nn.Module, stand_in: StandIn, without: Callable[..., Any]) -> nn.Module:
    """A deep copy, in which `stand_in(module)` takes each module's place. It lacks the forward pre-hook `without`."""
    copies: dict[int, Any] = {}
    originals: list[nn.Module] = []
    _allocate(network, stand_in, copies, originals)
    for module in originals:
        attributes = vars(copies[id(module)])
        attributes.update(vars(module))
        for name, value in vars(module).items():
            if (kind := type(value)) in _TABLES and not value:  # Most attributes are empty tables of hooks.
                attributes[name] = kind()
            elif name == "_forward_pre_hooks":
                kept = OrderedDict((key, hook) for key, hook in value.items() if hook != without)
                attributes[name] = copy.deepcopy(kept, copies)
            elif name == "_modules":
                attributes[name] = {key: copies.get(id(child)) for key, child in value.items()}
            elif not (kind in _PLAIN or (kind is tuple and _PLAIN.issuperset(map(type, value)))):
                attributes[name] = copy.deepcopy(value, copies)
    return copies[id(network)]


def _allocate(module: nn.Module, stand_in: StandIn, copies: dict[int, Any], originals: list[nn.Module]) -> None:
    """Not a closure: one that calls itself is a cycle, which would leave every copy to the garbage collector."""
    chosen = stand_in(module)
    if id(chosen) not in copies:
        copies[id(chosen)] = object.__new__(type(chosen))
        originals.append(chosen)
        for child in chosen._modules.values():
            if child is not None:
                _allocate(child, stand_in, copies, originals)
    copies[id(module)] = copies[id(chosen)]
