"""The process that talks to MLflow: `python -m bench.tracking.writer OUT`.

It reads JSON lines with a `folder`, its new `curves` and whether it is `urgent`. For each attempt at a folder it writes
a JSON line with the `folder`, the number of its lines `read` so far, and either its MLflow `run` or an `error`. When
its standard input closes it makes a last attempt at what is left, and ends.
"""

import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from bench.processes import take_standard_input
from bench.tracking.destination import Destination
from bench.tracking.entries import Point, read_entry

if TYPE_CHECKING:
    from bench.tracking.store import Store

LIVE_SECONDS, RETRY_SECONDS, LOCK_SECONDS = 5, 30, 60
REQUEST_SECONDS = 10
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": str(REQUEST_SECONDS),
    # MLflow's own retries last minutes, and can create a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class Writer:
    def __init__(self, destination: Destination, report: Callable[[dict[str, Any]], None]) -> None:
        self.destination, self.report = destination, report
        self.store: Store | None = None
        self.pending: dict[str, list[Point]] = {}
        self.read: Counter[str] = Counter()
        self.guard, self.urgent, self.closed = threading.Lock(), threading.Event(), threading.Event()

    def listen(self, lines: Iterable[bytes]) -> None:
        try:
            for order in (json.loads(line) for line in lines if line.endswith(b"\n")):
                with self.guard:
                    self.pending.setdefault(order["folder"], []).extend(order["curves"])
                    self.read[order["folder"]] += 1
                if order["urgent"]:
                    self.urgent.set()
        finally:
            self.closed.set()
            self.urgent.set()

    def serve(self) -> None:
        while True:
            self.urgent.clear()
            is_last = self.closed.is_set()
            wasted = self._attempt_pending()
            if is_last or (self.closed.is_set() and wasted >= REQUEST_SECONDS):
                return
            if wasted:
                self.closed.wait(RETRY_SECONDS)
            else:
                self.urgent.wait(LIVE_SECONDS)

    def _attempt_pending(self) -> float:
        """Returns the seconds lost to failures. One bad folder must not hold up the rest, but a silent server does."""
        wasted = 0.0
        with self.guard:
            folders = list(self.pending)
        for folder in folders:
            with self.guard:
                curves, read = self.pending.pop(folder), self.read[folder]
            began = time.monotonic()
            try:
                self.report({"folder": folder, "read": read, "run": self._write(Path(folder), curves)})
            except Exception as error:  # noqa: BLE001 - each kind of store has errors of its own
                self.report({"folder": folder, "read": read, "error": self._explain(error)})
                with self.guard:
                    self.pending[folder] = curves + self.pending.pop(folder, [])
                if (wasted := wasted + time.monotonic() - began) >= REQUEST_SECONDS:
                    break
        return wasted

    def _write(self, folder: Path, curves: list[Point]) -> str | None:
        from bench.tracking.store import Store

        with ExitStack() as held:
            try:
                held.enter_context(self.destination.lock().acquire(LOCK_SECONDS))
            except Timeout:
                raise
            except OSError:
                # Folders that are only for reading can still go to a server.
                if self.destination.database is not None:
                    raise
            self.store = self.store or Store(self.destination)
            if (entry := read_entry(folder, curves)) is None:
                return None
            run_id = self.store.put(entry)
            self.destination.note(entry)
            return run_id

    def _explain(self, error: BaseException) -> str:
        """The first cause, such as "Connection refused", without the layers that wrap it."""
        if isinstance(error, Timeout):
            return "another command keeps it locked"
        while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
            error = cause
        return " ".join(self.destination.without_secrets(str(error) or type(error).__name__).split())[:300].rstrip(".")


def main() -> None:
    # Ctrl-C is for the command, which closes this process's input once the runs have saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    reports, sys.stdout = sys.stdout.fileno(), sys.stderr

    def report(line: dict[str, Any]) -> None:
        with suppress(OSError):
            os.write(reports, json.dumps(line).encode() + b"\n")

    writer = Writer(Destination.of(Path(sys.argv[1])), report)
    threading.Thread(target=writer.listen, args=(take_standard_input(),), daemon=True).start()
    writer.serve()
    # Everything is written, and unloading MLflow would keep the command waiting.
    os._exit(0)


if __name__ == "__main__":
    main()
