"""Runs in processes of their own on this machine."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import psutil

from bench.devices.hardware import usable_cards
from bench.running.options import Options
from bench.running.process import Event, run_in_process
from bench.runs.record import Record
from bench.runs.spec import RunSpec

MEMORY_FOR_A_RUN = 2 * 2**30


class LocalPool:
    def __init__(self, device: str, options: Options) -> None:
        self.cards = usable_cards() if device == "cuda" else []
        self.device, self.options = device, options

    def slots(self, threads: int) -> int:
        """How many runs of so many threads go at a time."""
        if self.options.jobs is not None:
            return self.options.jobs
        if self.device != "cpu":
            return max(1, len(self.cards)) * self.options.runs_per_gpu()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(1, min(cores // threads, psutil.virtual_memory().available // MEMORY_FOR_A_RUN))

    def launch(
        self, spec: RunSpec, folder: Path, slot: int, listener: Callable[[Event], None], should_stop: Callable[[], bool]
    ) -> Record | None:
        placed = replace(spec, device=f"cuda:{self.cards[slot % len(self.cards)]}") if self.cards else spec
        return run_in_process(placed, folder, self.options.checkpoint_seconds, listener, should_stop)

    def close(self) -> None:
        """Each process ends with its run, so nothing is left to release."""
