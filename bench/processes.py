"""What a command and its child processes have in common: those that do runs, and the one that writes to MLflow."""

import gc
import importlib
import os
import sys
from pathlib import Path
from typing import BinaryIO

ALLOCATOR = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296:glibc.malloc.hugetlb=1"
"""By default glibc hands each large activation back to the kernel, and page faults then cost more than the sums."""
POLL_SECONDS = 0.1


def child_command(module: str) -> list[str]:
    # -P, so that no file in the working directory hides a library.
    return [sys.executable, "-P", "-m", module]


def worker_environment(threads: int) -> dict[str, str]:
    # The user's own tunables come last, and so win.
    tunables = ":".join(filter(None, [ALLOCATOR, os.environ.get("GLIBC_TUNABLES")]))
    return os.environ | {
        "GLIBC_TUNABLES": tunables,
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path),
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)),
    }


def preload(module: str) -> None:
    """Import it out of the garbage collector's sight, which would take a second to search PyTorch at start and exit.

    Call it before any plug-in is loaded, since what exists by then may never be finalised.
    """
    if module not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(module)
            gc.freeze()
        finally:
            gc.enable()


def take_standard_input() -> BinaryIO:
    """The parent's pipe, moved to a descriptor of its own. Standard input is empty from then on.

    On Windows, a library that looks at standard input as it loads, as NumPy's do, hangs while a thread reads from it.
    """
    pipe = os.fdopen(os.dup(0), "rb")
    with Path(os.devnull).open("rb") as empty:
        os.dup2(empty.fileno(), 0)
    return pipe
