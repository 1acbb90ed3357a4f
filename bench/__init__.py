"""The harness. A function with the name of an `oglbench` command does what that command does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.siblings import refuse_impostors

if TYPE_CHECKING:
    from bench.api import ablate, forget, report, retrain, run, truth, tune
    from bench.networks.exporting import export
    from bench.networks.opening import load, network
    from bench.reports.lookup import query
    from bench.reports.predictions import score
    from bench.spaces.space import Shape, Space
    from bench.tracking.mirror import mirror
    from bench.version import __version__
    from methods.errors import UserError

refuse_impostors()

__all__ = [
    "Shape",
    "Space",
    "UserError",
    "__version__",
    "ablate",
    "export",
    "forget",
    "load",
    "mirror",
    "network",
    "query",
    "report",
    "retrain",
    "run",
    "score",
    "truth",
    "tune",
]
_ELSEWHERE = {
    "Shape": "bench.spaces.space",
    "Space": "bench.spaces.space",
    "export": "bench.networks.exporting",
    "load": "bench.networks.opening",
    "network": "bench.networks.opening",
    "UserError": "methods.errors",
    "__version__": "bench.version",
    "mirror": "bench.tracking.mirror",
    "query": "bench.reports.lookup",
    "score": "bench.reports.predictions",
}


def __getattr__(name: str) -> Any:
    # Loaded on demand, so that `oglbench --help` imports neither pandas nor torch.
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(_ELSEWHERE.get(name, "bench.api")), name)
