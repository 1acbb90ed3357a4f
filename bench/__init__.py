"""The harness. Each function here does what the `oglbench` command of its name does, and returns a DataFrame."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.siblings import refuse_impostors

if TYPE_CHECKING:
    from bench.api import ablate, forget, report, run, truth, tune
    from bench.reports.lookup import query
    from bench.reports.predictions import score
    from bench.tracking.mirror import mirror
    from bench.version import __version__
    from methods.errors import UserError

refuse_impostors()

__all__ = ["UserError", "__version__", "ablate", "forget", "mirror", "query", "report", "run", "score", "truth", "tune"]
_ELSEWHERE = {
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
