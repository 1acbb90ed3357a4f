"""Starts the process of one run, and listens to it."""

import json
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.processes import POLL_SECONDS, child_command, worker_environment
from bench.runs import folder as files
from bench.runs.record import Record
from bench.runs.spec import RunSpec

GRACE_SECONDS = 10.0
"""How long a run that was asked to stop may go without a sign of progress."""

Event = dict[str, Any]


def run_in_process(
    spec: RunSpec,
    folder: Path,
    checkpoint_seconds: float,
    listener: Callable[[Event], None],
    should_stop: Callable[[], bool],
) -> Record | None:
    """The run's record, or None if another command is doing it. Raises `ChildProcessError` if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    times = {"checkpoint_seconds": checkpoint_seconds, "grace_seconds": GRACE_SECONDS}
    order = {"spec": asdict(spec), "folder": str(folder.resolve()), **times}
    with (folder / files.LOG).open("ab") as log:
        worker = subprocess.Popen(
            child_command("bench.running.worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=worker_environment(spec.config["train"]["threads"]),
        )
    assert worker.stdin and worker.stdout
    orders, over = worker.stdin, threading.Event()
    last: Event = {}
    heard_at = 0.0

    def supervise() -> None:
        with suppress(OSError), orders:
            orders.write(json.dumps(order).encode() + b"\n")
            orders.flush()
            while not (over.wait(POLL_SECONDS) or should_stop()):
                pass
        asked_at = time.monotonic()
        # The worker ends itself when it hangs, unless it is stuck in a call that lets no other thread run.
        while worker.poll() is None:
            if time.monotonic() - max(asked_at, heard_at) > 2 * GRACE_SECONDS:
                worker.kill()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(POLL_SECONDS)

    supervising = threading.Thread(target=supervise, daemon=True)
    supervising.start()
    try:
        for line in worker.stdout:
            heard_at = time.monotonic()
            if line.endswith(b"\n") and "phase" in (last := json.loads(line)):
                listener(last)
            elif "result" in last or "busy" in last:
                break
    finally:
        over.set()
        worker.stdout.close()
        supervising.join()
    if "busy" in last:
        return None
    if record := Record(**last["result"]) if "result" in last else files.finished_record(folder):
        return record
    if should_stop():
        notice = f"It did not stop when asked, and was ended; see {files.LOG}. It goes on from its last checkpoint."
        return Record.begun(spec, notice=notice)
    raise ChildProcessError(f"Its process ended with status {worker.returncode}; see {files.LOG} in its folder.")
