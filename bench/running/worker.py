"""The process of one run: `python -m bench.running.worker`.

It reads one JSON line with `spec`, `folder`, `checkpoint_seconds` and `grace_seconds`, and writes JSON lines: progress
events, and then `{"result": ...}`, or `{"busy": true}` if another process has the run. It saves and stops when its
standard input closes, so it never outlives the command that started it for long, and on SIGINT and SIGTERM. If it then
gets no further for `grace_seconds`, it writes where it hangs to standard error, and ends.
"""

import faulthandler
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.processes import preload, take_standard_input


def main() -> None:
    orders = take_standard_input()
    order, stop = json.loads(orders.readline()), threading.Event()

    def ask_to_stop(*_: object) -> None:
        stop.set()
        faulthandler.dump_traceback_later(order["grace_seconds"], exit=True, file=2)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, ask_to_stop)
    # Whatever a plug-in prints goes to standard error, and cannot be mistaken for an event.
    events = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def wait_for_the_end_of_input() -> None:
        os.read(orders.fileno(), 1)
        ask_to_stop()

    def emit(event: dict[str, Any]) -> None:
        # A closed pipe is a BrokenPipeError, or on Windows an invalid argument.
        with suppress(OSError), os.fdopen(events, "w", closefd=False) as pipe:
            pipe.write(json.dumps(event) + "\n")

    def pulse() -> None:
        if stop.is_set():
            ask_to_stop()
            emit({"stopping": True})

    # Imported late, so that the signals are caught during the seconds that torch takes to load.
    preload("bench.running.execute")
    from filelock import Timeout

    from bench.running.execute import execute
    from bench.runs.spec import RunSpec

    threading.Thread(target=wait_for_the_end_of_input, daemon=True).start()
    try:
        spec, folder = RunSpec(**order["spec"]), Path(order["folder"])
        emit({"result": execute(spec, folder, emit, stop.is_set, order["checkpoint_seconds"], pulse).document()})
    except Timeout:
        emit({"busy": True})


if __name__ == "__main__":
    main()
