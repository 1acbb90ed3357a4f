"""Bringing one file over a connection that may break: it resumes, retries, and turns to other addresses."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import requests
import resumable

from bench.fetching.progress import byte_progress

TIMEOUT_SECONDS = 20
PAUSES_SECONDS = (1, 4)
"""Before each further round of the addresses, while no new byte arrives."""
_WRONG_CONTENT = "what arrived does not have the published checksum, so it was discarded"
_WRONG_CONTENT_LIMIT = 2
"""The first wrong checksum at an address may be the fault of bytes that came from elsewhere."""


class TransferError(Exception):
    """Every address failed. The message gives the cause at each."""


def transfer(name: str, addresses: Sequence[str], sha256: str, partial: Path) -> None:
    """Extend `partial` until it has the checksum. After a failure it keeps what a later call can continue."""
    causes: dict[str, str] = {}
    wrong_contents: Counter[str] = Counter()
    waiting, pauses = list(addresses), list(PAUSES_SECONDS)
    with byte_progress() as progress:
        task = progress.add_task(f"Downloading {name}", total=None, completed=_size(partial))

        def show(chunk: int, chunk_bytes: int, total: int) -> None:
            done = (chunk + 1) * chunk_bytes
            progress.update(task, completed=min(done, total) if total > 0 else done, total=total if total > 0 else None)

        while waiting:
            address, held = waiting[0], _size(partial)
            cause = _attempt(address, sha256, partial, show)
            if cause is None:
                return
            if _size(partial) > held:  # an address that delivers is kept, however often it breaks off
                pauses = list(PAUSES_SECONDS)
                continue
            wrong_contents[address] += cause == _WRONG_CONTENT
            causes[waiting.pop(0)] = failure = f"at {urlsplit(address).netloc} {cause}"
            progress.console.print(f"{name}: {failure}", markup=False, highlight=False, soft_wrap=True)
            if not waiting and pauses:
                waiting = [each for each in addresses if wrong_contents[each] < _WRONG_CONTENT_LIMIT]
                time.sleep(pauses.pop(0) if waiting else 0)
    raise TransferError("; ".join(causes.values()))


def _attempt(address: str, sha256: str, partial: Path, show: Callable[[int, int, int], None]) -> str | None:
    """One request for the rest of the file. Returns why the file is not whole, if it is not."""
    # A range of a compressed answer would not continue the bytes on disk.
    headers = {"Accept-Encoding": "identity"}
    try:
        resumable.urlretrieve(address, partial, show, sha256sum=sha256, headers=headers, timeout=TIMEOUT_SECONDS)
    except requests.exceptions.ChunkedEncodingError:
        return "the download was interrupted"
    except requests.RequestException as error:
        return f"there is no network, or the server cannot be reached ({type(error).__name__})"
    except resumable.DownloadError as error:
        if (response := getattr(error.args[0], "response", None)) is not None:  # it wraps the error of `requests`
            return f"the server refused ({response.status_code} {response.reason})"
    else:
        # The library takes a refused range for a whole file, and does not check it.
        if partial.exists() and resumable.sha256(partial) == sha256:
            return None
    partial.unlink(missing_ok=True)
    return _WRONG_CONTENT


def _size(partial: Path) -> int:
    return partial.stat().st_size if partial.exists() else 0
