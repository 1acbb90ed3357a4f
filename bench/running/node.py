"""What a node of a Ray cluster does. It leaves torch to the run's own process, so that it starts quickly."""

import os
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from bench.running.process import Event, run_in_process
from bench.runs.record import Record
from bench.runs.spec import RunSpec


class RemoteRun:
    """One run as an actor. It ends with the command that owns it, and the run's process then saves and stops."""

    def __init__(self, spec: RunSpec, folder: Path, checkpoint_seconds: float, working: Path, data: Path) -> None:
        os.environ["OGLBENCH_DATA"] = str(data)
        # Own images, tables and plug-ins may be named relative to the command's working directory.
        if working.is_dir():
            os.chdir(working)
            sys.path.append(os.curdir)
        self.events: deque[Event] = deque()
        self.stop = threading.Event()
        self.ending = ThreadPoolExecutor(1).submit(
            run_in_process, spec, folder, checkpoint_seconds, self.events.append, self.stop.is_set
        )

    def poll(self, stop: bool, seconds: float) -> tuple[list[Event], bool, Record | BaseException | None]:
        """The new events, whether the run is over, and if so what `run_in_process` returned or raised."""
        if stop:
            self.stop.set()
        is_over = bool(wait([self.ending], seconds).done)
        events = [self.events.popleft() for _ in range(len(self.events))]
        return events, is_over, (self.ending.exception() or self.ending.result()) if is_over else None


def missing(paths: Sequence[Path]) -> list[Path]:
    def exists(path: Path) -> bool:
        try:
            # Listing the folder makes NFS drop what it has cached of it.
            return path in path.parent.iterdir()
        except OSError:
            return os.access(path, os.F_OK)

    return [path for path in paths if not exists(path)]


def precision(device: str) -> str | None:
    """What this node does natively, or None if its PyTorch cannot use the device."""
    from bench.devices.hardware import native_precision, usable_cards

    return native_precision(device) if device == "cpu" or usable_cards() else None
