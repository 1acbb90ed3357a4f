"""Mirrors runs while a command does them."""

import logging
import shlex
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.runs.record import Record
from bench.runs.spec import RunSpec
from bench.tracking.courier import Courier
from bench.tracking.destination import URI_VARIABLE, Destination
from bench.tracking.entries import Point, read_entry
from bench.tracking.studies import trial_folders
from bench.tracking.variants import variants_in

log = logging.getLogger(__name__)


def is_installed() -> bool:
    return find_spec("mlflow") is not None


def mirror_command(destination: Destination) -> str:
    command = f"`oglbench mirror {shlex.quote(str(destination.out))}`"
    return command if destination.uri is None else f"{command} with the same {URI_VARIABLE}"


class MlflowObserver:
    """The writer starts with the first news, so MLflow loads while the runs train, and not at all if none is new."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.courier: Courier | None = None
        self.guard = threading.Lock()
        self.seen: set[Path] = set()
        self.sent: set[Path] = set()
        self.first_names = dict(variants_in(destination.out))
        """What each run was called when this command first met it."""
        self.is_off = self.is_quiet = False

    def progressed(self, spec: RunSpec, folder: Path, event: dict[str, Any]) -> None:
        if spec.kind != "truth" and (event["curves"] or folder not in self.seen):
            self.seen.add(folder)
            self._send(folder, event["curves"], urgent=False)

    def ended(self, spec: RunSpec, folder: Path, record: Record) -> None:
        self._send_if_new(folder)

    def close(self) -> None:
        self.is_quiet = True
        # A trial's verdict comes after its run has ended, and a resumed study does not go through its old trials.
        for folder in trial_folders(self.destination.out):
            self._send_if_new(folder)
        self._send_renamed()
        if self.courier is not None and (behind := self.courier.close()):
            self._warn(f"lacks {len(behind)} of the runs: {self.courier.error}")

    def _send_renamed(self) -> None:
        """Only the variants that come after a run show which of its settings belong in its name."""
        for folder, variant in variants_in(self.destination.out).items():
            if self.first_names.get(folder, variant) != variant:
                with suppress(OSError, ValueError):
                    # A run that was done without MLflow stays out of it.
                    if folder in self.sent or ((entry := read_entry(folder)) and self.destination.knows(entry)):
                        self._send(folder)

    def _send_if_new(self, folder: Path) -> None:
        try:
            is_new = (entry := read_entry(folder)) is not None and not self.destination.holds(entry)
        except (OSError, ValueError, KeyError, TypeError):
            is_new = True  # the writer will meet the same fault, and report it
        if is_new:
            self._send(folder)

    def _send(self, folder: Path, curves: Sequence[Point] = (), *, urgent: bool = True) -> None:
        with self.guard:
            if self.courier is None and not self.is_off:
                self._start()
            if self.courier is not None:
                self.courier.send(folder := folder.resolve(), curves, urgent=urgent)
                self.sent.add(folder)
                if folder not in self.first_names and (variant := variants_in(folder.parent).get(folder)):
                    self.first_names[folder] = variant

    def _start(self) -> None:
        self.is_off = True
        if not is_installed():
            log.warning(
                "MLflow is not installed, so the runs are not mirrored. Where it is, run %s.",
                mirror_command(self.destination),
            )
            return
        try:
            self.courier, self.is_off = Courier(self.destination, self._on_error), False
        except OSError as error:
            self._warn(f"gets no runs: {error}")

    def _on_error(self, error: str) -> None:
        if not self.is_quiet:
            self.is_quiet = True
            log.warning(
                "MLflow at %s failed: %s. The runs go on, and it is tried again.", self.destination.shown, error
            )

    def _warn(self, trouble: str) -> None:
        log.warning(
            "MLflow at %s %s. The run folders hold everything: later, run %s.",
            self.destination.shown,
            trouble,
            mirror_command(self.destination),
        )
