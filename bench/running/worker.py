"""The process of one run: `python -m bench.running.worker`.

It reads one JSON line with `spec`, `folder` and `checkpoint_seconds`, and writes JSON lines: progress events, and then
`{"result": ...}`, or `{"busy": true}` if another process has the run. It saves and stops when its standard input
closes, so it never outlives the command that started it for long, and on SIGINT and SIGTERM.
"""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any


def main() -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    # Whatever a plug-in prints goes to standard error, and cannot be mistaken for an event.
    events = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    order = json.loads(sys.stdin.readline())

    def wait_for_the_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    def emit(event: dict[str, Any]) -> None:
        with suppress(BrokenPipeError), os.fdopen(events, "w", closefd=False) as pipe:
            pipe.write(json.dumps(event) + "\n")

    threading.Thread(target=wait_for_the_end_of_input, daemon=True).start()

    # Imported late, so that the signals are caught during the seconds that torch takes to load.
    from filelock import Timeout

    from bench.experiments.spec import RunSpec
    from bench.running.execute import execute

    try:
        spec, folder = RunSpec(**order["spec"]), Path(order["folder"])
        emit({"result": execute(spec, folder, emit, stop.is_set, order["checkpoint_seconds"])})
    except Timeout:
        emit({"busy": True})


if __name__ == "__main__":
    main()
