"""What produced a result."""

import json
import platform
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
import torch

from bench.devices.hardware import describe

_ROOT = Path(__file__).parents[2]


def provenance(device: torch.device) -> dict[str, str | None]:
    version, commit = _installed()
    return {
        "version": version,
        "commit": _checkout_commit() or commit,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "device": device.type,
        "hardware": describe(device),
    }


def _installed() -> tuple[str | None, str | None]:
    """The version, and the commit if pip installed from a repository."""
    try:
        package = distribution("ogl-bench")
    except PackageNotFoundError:
        return None, None
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    return package.version, origin.get("vcs_info", {}).get("commit_id")


def _checkout_commit() -> str | None:
    if not ((_ROOT / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=_ROOT, capture_output=True, text=True, check=False).stdout.strip() or None
