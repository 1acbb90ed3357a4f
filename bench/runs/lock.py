"""The lock that gives a run to one process. The system releases it when that process dies."""

from pathlib import Path

from filelock import FileLock, Timeout

from bench.runs import folder as files

LOOK_SECONDS = 0.5
"""`is_taken` holds the lock for a moment, which must not turn a worker away."""


def run_lock(folder: Path, timeout: float = LOOK_SECONDS) -> FileLock:
    return FileLock(folder / files.LOCK, timeout=timeout)


def is_taken(folder: Path) -> bool:
    if not (folder / files.LOCK).exists():
        return False
    try:
        with run_lock(folder, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False  # a folder that is only for reading
