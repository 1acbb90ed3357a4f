"""The contract that a search method fulfils, and the built-in methods."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from methods.contract import (
        AddOn,
        Batch,
        Context,
        Judge,
        Path,
        Route,
        Sampler,
        SearchSpace,
        Step,
        Term,
        UniformSampler,
    )
    from methods.ranking import NetworkSettings, Ranker, RankerSettings
    from methods.selection import best_of, best_of_random, evolve
    from methods.settings import Range, Settings, setting

__all__ = [
    "AddOn",
    "Batch",
    "Context",
    "Judge",
    "NetworkSettings",
    "Path",
    "Range",
    "Ranker",
    "RankerSettings",
    "Route",
    "Sampler",
    "SearchSpace",
    "Settings",
    "Step",
    "Term",
    "UniformSampler",
    "best_of",
    "best_of_random",
    "evolve",
    "setting",
]


def __getattr__(name: str) -> Any:
    # Loaded on demand, so that commands which train nothing do not import torch.
    if name in __all__:
        for module in map(
            import_module, ("methods.settings", "methods.contract", "methods.selection", "methods.ranking")
        ):
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'methods' has no attribute '{name}'")
