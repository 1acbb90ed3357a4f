"""The memory of this process."""

from pathlib import Path

import psutil

_STATUS = Path("/proc/self/status")


def peak_resident_bytes() -> int:
    """Linux keeps the exact peak. Elsewhere this is the present size, and the caller keeps the largest sample."""
    if _STATUS.exists():
        return 1024 * int(_STATUS.read_text().partition("VmHWM:")[2].split()[0])
    return psutil.Process().memory_info().rss
