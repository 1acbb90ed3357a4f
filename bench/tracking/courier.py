"""The command's end of the pipe to the writer."""

import json
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from bench.processes import POLL_SECONDS, child_command, worker_environment
from bench.tracking.destination import Destination
from bench.tracking.entries import Point

SILENCE_SECONDS = 90
"""The writer limits its own requests. This is for whatever else hangs, and leaves time to create a database."""


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """A child inherits the block, so Ctrl-C cannot end the writer before it has begun to ignore it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT}) if hasattr(signal, "SIG_BLOCK") else None
    try:
        yield
    finally:
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Courier:
    """`send` never waits, and `close` never waits for long on a writer that gets nowhere."""

    def __init__(self, destination: Destination, on_error: Callable[[str], None] = lambda error: None) -> None:
        self.on_error = on_error
        self.orders: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
        self.sent: Counter[Path] = Counter()
        self.written: dict[Path, int] = {}
        self.runs: dict[Path, str | None] = {}
        """The MLflow run of each folder that was written."""
        self.error: str | None = None
        self.heard_at = time.monotonic()
        with _sigint_blocked():
            self.writer = subprocess.Popen(
                [*child_command("bench.tracking.writer"), str(destination.out)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # MLflow's own messages may quote a password.
                stderr=subprocess.DEVNULL,
                env=worker_environment(threads=1),
            )
        threading.Thread(target=self._feed, args=(self.writer.stdin,), daemon=True).start()
        self.listening = threading.Thread(target=self._listen, args=(self.writer.stdout,), daemon=True)
        self.listening.start()

    def send(self, folder: Path, curves: Sequence[Point] = (), *, urgent: bool = True) -> None:
        self.sent[folder] += 1
        self.orders.put({"folder": str(folder), "curves": curves, "urgent": urgent})

    def close(self) -> list[Path]:
        """Returns the folders that MLflow lags behind, and leaves the cause in `error`."""
        self.orders.put(None)
        self.heard_at = time.monotonic()
        try:
            while self.listening.is_alive() and time.monotonic() - self.heard_at < SILENCE_SECONDS:
                self.listening.join(POLL_SECONDS)
            silent = self.listening.is_alive()
        finally:
            self.writer.kill()
            status = self.writer.wait()
        self.error = self.error or ("no answer" if silent else f"the process that writes to it ended with {status}")
        return [folder for folder, count in self.sent.items() if self.written.get(folder) != count]

    def _feed(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            for order in iter(self.orders.get, None):
                pipe.write(json.dumps(order).encode() + b"\n")
                pipe.flush()

    def _listen(self, pipe: IO[bytes]) -> None:
        with pipe:
            for report in (json.loads(line) for line in pipe if line.endswith(b"\n")):
                self.heard_at, folder = time.monotonic(), Path(report["folder"])
                if "error" in report:
                    self.error = report["error"]
                    self.on_error(report["error"])
                else:
                    self.written[folder], self.runs[folder] = report["read"], report["run"]
