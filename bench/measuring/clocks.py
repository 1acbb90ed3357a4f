"""Separate clocks, of which one runs at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import torch

NAMES = ("train", "scoring", "selection", "monitoring", "compile", "checkpoint")


class Clocks:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.seconds = dict.fromkeys(NAMES, 0.0)
        self.current: str | None = None
        self.since = perf_counter()

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        """Stops the clock that was running, and starts it again afterwards."""
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, name: str | None) -> str | None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        now, outer = perf_counter(), self.current
        if outer is not None:
            self.seconds[outer] += now - self.since
        self.current, self.since = name, now
        return outer
