"""Hands runs to a pool, skips those that are finished, and tells the observers."""

import math
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, Self

from filelock import Timeout

from bench.experiments.plan import Planner
from bench.running.local import LocalPool
from bench.running.options import Options
from bench.running.process import Event
from bench.running.progress import ProgressBars
from bench.running.remote import ClusterPlanner, RayPool
from bench.running.trainings import Trainings
from bench.runs import folder as files
from bench.runs.lock import is_taken, run_lock
from bench.runs.record import Record
from bench.runs.spec import RunSpec
from bench.tracking.destination import Destination
from bench.tracking.observer import MlflowObserver
from methods.errors import UserError

WAIT_SECONDS = 0.5


class Pool(Protocol):
    def slots(self, threads: int) -> int: ...

    def launch(
        self, spec: RunSpec, folder: Path, slot: int, listener: Callable[[Event], None], should_stop: Callable[[], bool]
    ) -> Record | None:
        """Do the run and return its record, or None if another command has it."""

    def close(self) -> None: ...


class Observer(Protocol):
    """Called from several threads. It must neither block nor raise."""

    def progressed(self, spec: RunSpec, folder: Path, event: Event) -> None: ...

    def ended(self, spec: RunSpec, folder: Path, record: Record) -> None:
        """Also called for a run that was finished before this command."""

    def close(self) -> None: ...


class Runner:
    """Plan with `planner` first, and then enter it: nothing is written until then."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.deadline = time.monotonic() + (options.time_limit or math.inf)
        self.interrupted = threading.Event()
        self.destination = Destination.of(options.out) if options.mlflow else None
        planning = options.device, options.out, self.deadline
        self.planner = Planner(*planning) if options.ray is None else ClusterPlanner(options.ray, *planning)
        if options.gpus_per_run is not None and self.planner.device == "cpu":
            raise UserError("--gpus-per-run shares out GPUs, but these runs use the CPU. Leave it out.")

    def __enter__(self) -> Self:
        options = self.options
        try:
            options.out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=options.out).close()
        except OSError as error:
            raise UserError(f"Cannot write to {options.out}: {error.strerror}. Choose another --out.") from None
        stored = self.planner.stored
        self.trainings = Trainings(options.out, {} if options.force or stored is None else stored.trainings())
        with ExitStack() as opened:
            device = self.planner.device
            self.pool: Pool = (
                LocalPool(device, options) if options.ray is None else RayPool(options.ray, device, options)
            )
            opened.callback(self.pool.close)
            self.bars = ProgressBars(options.progress)
            for note in self.planner.notes:
                self.bars.console.print(note)
            # They close in reverse, so the bars are gone before the wait for MLflow.
            mirrors = [] if self.destination is None else [MlflowObserver(self.destination)]
            self.observers: list[Observer] = [*mirrors, self.bars]
            for observer in self.observers:
                opened.callback(observer.close)
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._opened.close()

    def should_stop(self) -> bool:
        return self.interrupted.is_set() or time.monotonic() >= self.deadline

    def folder(self, spec: RunSpec) -> Path:
        return self.options.out / spec.folder_name

    def run(self, specs: Sequence[RunSpec]) -> list[Record]:
        """The records of this shard's runs, in their order. On Ctrl-C the runs save before it is raised again."""
        mine = specs[self.options.share()]
        if not mine:
            return []
        for spec in mine:
            if self.options.force:
                self._clear(spec)
            elif self.planner.stored and (reason := self.planner.stored.why_not_used(spec)):
                self.bars.tell(spec, reason)
        self.bars.expect(len(mine))
        queue, results = deque((spec, False) for spec in mine), {}

        def work(slot: int) -> None:
            while not self.should_stop():
                try:
                    spec, was_busy = queue.popleft()
                except IndexError:
                    return
                if was_busy:
                    time.sleep(WAIT_SECONDS)
                if (result := self.run_one(spec, slot)) is not None:
                    results[spec.id] = result
                    continue
                if not (was_busy or self.trainings.is_known(spec)):
                    self.bars.tell(spec, "another command is doing it")
                queue.append((spec, True))

        self.in_slots(work, min(len(mine), self.pool.slots(max(spec.config["train"]["threads"] for spec in mine))))
        return [results.get(spec.id) or files.find_record(self.folder(spec)) or Record.begun(spec) for spec in mine]

    def _clear(self, spec: RunSpec) -> None:
        if not (folder := self.folder(spec)).is_dir():
            return
        try:
            with run_lock(folder):
                files.clear(folder)
        except Timeout:
            raise UserError(f"Another command is doing {folder.name}. Stop it, or leave out --force.") from None

    def in_slots(self, work: Callable[[int], None], slots: int) -> None:
        """Call `work` once for each slot, all at once. An error or Ctrl-C stops the runs before it is raised."""
        with ThreadPoolExecutor(slots) as threads:
            try:
                for future in as_completed([threads.submit(work, slot) for slot in range(slots)]):
                    future.result()
            except BaseException:
                self.interrupted.set()
                raise

    def run_one(
        self,
        spec: RunSpec,
        slot: int,
        listener: Callable[[Event], None] = lambda event: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Record | None:
        """The record, or None if another command has the run, or another slot its training."""
        folder = self.folder(spec)

        def progressed(event: Event) -> None:
            listener(event)
            for observer in self.observers:
                observer.progressed(spec, folder, event)

        try:
            if record := files.finished_record(folder):
                self.bars.reusing(spec)
            # This look saves starting a process in vain. The worker's own lock is the one that counts.
            elif not is_taken(folder):
                with self.trainings.claimed(spec) as ready:
                    if ready is not None:
                        record = self.pool.launch(
                            ready, folder, slot, progressed, lambda: self.should_stop() or should_stop()
                        )
        except OSError as error:
            record = Record.begun(spec, error=str(error))
        if record is not None:
            for observer in self.observers:
                observer.ended(spec, folder, record)
        return record
