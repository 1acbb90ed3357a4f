"""The files that commands write for people, which must never replace one that a person wrote or edited."""

import glob
import hashlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.files import atomic_file

RECEIPTS = ".written"


def endings() -> Iterator[str]:
    """For a file's stem: none, and then others without end."""
    return itertools.chain([""], (f"-v{number}" for number in itertools.count(2)))


class Outputs:
    """With `remember`, the folder keeps a receipt for each content written, by which an edit is noticed later."""

    def __init__(self, folder: Path, *, remember: bool) -> None:
        self.folder, self.receipts = folder, folder / RECEIPTS
        self.remember = remember or self.receipts.is_dir()

    def may_write(self, name: str, is_outdated: Callable[[bytes], bool]) -> bool:
        """Whether the name is free, or holds an earlier output that `is_outdated` and shows no edit."""
        if self.is_free(name):
            return True
        path = self.folder / name
        is_edited = any(self.receipts.glob(f"{glob.escape(name)}.*")) and not self.is_as_written(name)
        return path.is_file() and not is_edited and is_outdated(path.read_bytes())

    def is_free(self, name: str) -> bool:
        return not (self.folder / name).exists()

    def is_as_written(self, name: str) -> bool:
        return (path := self.folder / name).is_file() and self._receipt(name, path.read_bytes()).exists()

    def write(self, name: str, content: bytes) -> None:
        # The receipt comes first and stays, so that commands which write at the same time never see an edit.
        if self.remember:
            self.receipts.mkdir(parents=True, exist_ok=True)
            self._receipt(name, content).touch()
        with atomic_file(self.folder / name) as file:
            file.write(content)

    def _receipt(self, name: str, content: bytes) -> Path:
        return self.receipts / f"{name}.{hashlib.sha256(content).hexdigest()[:16]}"
