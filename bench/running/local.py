"""Runs in processes of their own on this machine."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import psutil
import torch

from bench.experiments import folder as files
from bench.experiments.spec import RunSpec

ALLOCATOR = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296:glibc.malloc.hugetlb=1"
"""By default glibc hands each large activation back to the kernel, and page faults then cost more than the sums."""
MEMORY_FOR_A_RUN = 2 * 2**30
POLL_SECONDS = 0.1

Event = dict[str, Any]


class LocalPool:
    def __init__(self, device: str, jobs: int | None, checkpoint_seconds: float) -> None:
        self.cards = torch.cuda.device_count() if device == "cuda" else 0
        self.device, self.jobs, self.checkpoint_seconds = device, jobs, checkpoint_seconds

    def slots(self, threads: int) -> int:
        """How many runs of so many threads go at a time."""
        if self.jobs is not None:
            return self.jobs
        if self.device != "cpu":
            return max(1, self.cards)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(1, min(cores // threads, psutil.virtual_memory().available // MEMORY_FOR_A_RUN))

    def launch(
        self, spec: RunSpec, folder: Path, slot: int, listener: Callable[[Event], None], should_stop: Callable[[], bool]
    ) -> dict[str, Any] | None:
        placed = replace(spec, device=f"cuda:{slot % self.cards}") if self.cards else spec
        return run_in_process(placed, folder, self.checkpoint_seconds, listener, should_stop)

    def close(self) -> None:
        """Each process ends with its run, so nothing is left to release."""


def worker_environment(threads: int) -> dict[str, str]:
    # The user's own tunables come last, and so win.
    tunables = ":".join(filter(None, [ALLOCATOR, os.environ.get("GLIBC_TUNABLES")]))
    return os.environ | {
        "GLIBC_TUNABLES": tunables,
        "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path),
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)),
    }


def run_in_process(
    spec: RunSpec,
    folder: Path,
    checkpoint_seconds: float,
    listener: Callable[[Event], None],
    should_stop: Callable[[], bool],
) -> dict[str, Any] | None:
    """The run's result, or None if another command is doing it."""
    folder.mkdir(parents=True, exist_ok=True)
    order = {"spec": asdict(spec), "folder": str(folder.resolve()), "checkpoint_seconds": checkpoint_seconds}
    with (folder / files.LOG).open("ab") as log:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "bench.running.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=worker_environment(spec.config["train"]["threads"]),
        )
    assert worker.stdin and worker.stdout
    orders, over, last = worker.stdin, threading.Event(), {}

    def give_orders() -> None:
        with suppress(BrokenPipeError), orders:
            orders.write(json.dumps(order).encode() + b"\n")
            orders.flush()
            while not (over.wait(POLL_SECONDS) or should_stop()):
                pass

    ordering = threading.Thread(target=give_orders, daemon=True)
    ordering.start()
    try:
        for line in worker.stdout:
            if line.endswith(b"\n") and "phase" in (last := json.loads(line)):
                listener(last)
    finally:
        over.set()
        ordering.join()
        worker.stdout.close()
        worker.wait()
    if "busy" in last:
        return None
    error = f"Its process ended with status {worker.returncode}; see {files.LOG} in its folder."
    return last.get("result") or files.finished_result(folder) or files.new_result(spec) | {"error": error}
