"""Progress on standard error: bars with the time left on a terminal, and a line now and then in a log."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from bench.runs.record import Record
from bench.runs.spec import RunSpec

LOG_SECONDS = 30


class ProgressBars:
    def __init__(self, shown: bool) -> None:
        self.console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        self.bars = Progress(*columns, TimeRemainingColumn(), console=self.console, transient=True)
        self.overall = self.bars.add_task("runs", total=0)
        self.tasks: dict[str, tuple[str, TaskID]] = {}
        self.logged_at: dict[str, float] = {}
        self.reused: set[str] = set()
        self.expected = 0
        # Whole runs end minutes apart, which is longer than the default window of the estimate.
        self.bars.speed_estimate_period = 3600
        if self.console.is_terminal:
            self.bars.start()

    def expect(self, runs: int) -> None:
        self.expected += runs
        self.bars.update(self.overall, total=self.expected)

    def progressed(self, spec: RunSpec, folder: Path, event: dict[str, Any]) -> None:
        phase, description = event["phase"], f"{_label(spec)}: {event['phase']}"
        if self.tasks.get(spec.id, ("",))[0] != phase:
            self._remove(spec)
            self.tasks[spec.id] = phase, self.bars.add_task(description, completed=event["done"])
        task = self.tasks[spec.id][1]
        self.bars.update(task, completed=event["done"], total=event["total"])
        now = time.monotonic()
        if not self.console.is_terminal and now - self.logged_at.setdefault(spec.id, now) >= LOG_SECONDS:
            self.logged_at[spec.id] = now
            seconds = next(each.time_remaining for each in self.bars.tasks if each.id == task)
            left = "" if seconds is None else f", {timedelta(seconds=round(seconds))} left"
            self.console.print(f"{description} {event['done']:,}/{event['total']:,}{left}")

    def tell(self, spec: RunSpec, news: str) -> None:
        self.console.print(f"{_label(spec)}: {news}")

    def reusing(self, spec: RunSpec) -> None:
        self.reused.add(spec.id)

    def ended(self, spec: RunSpec, folder: Path, record: Record) -> None:
        self._remove(spec)
        self.bars.advance(self.overall)
        status = "reused, since it is finished. --force does it anew" if spec.id in self.reused else record.status
        self.tell(spec, ". ".join(filter(None, [status, record.error, record.notice])))

    def close(self) -> None:
        if self.console.is_terminal:
            self.bars.stop()

    def _remove(self, spec: RunSpec) -> None:
        if spec.id in self.tasks:
            self.bars.remove_task(self.tasks.pop(spec.id)[1])


def _label(spec: RunSpec) -> str:
    return f"{spec.method}, seed {spec.seed} ({spec.id[:6]})"
