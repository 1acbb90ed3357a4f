"""The harness. Each function here does what the `oglbench` command of its name does, and returns a DataFrame."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from methods.errors import UserError

if TYPE_CHECKING:
    from bench.api import forget, query, report, run, truth
    from bench.reports.predictions import score

__all__ = ["UserError", "forget", "query", "report", "run", "score", "truth"]


def __getattr__(name: str) -> Any:
    # Loaded on demand, so that `oglbench --help` imports neither pandas nor torch.
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module("bench.reports.predictions" if name == "score" else "bench.api"), name)
