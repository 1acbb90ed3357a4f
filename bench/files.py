"""Writes that a crash or a full disk cannot leave half done, reading TOML, and digests of content."""

import hashlib
import itertools
import json
import os
import tomllib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from methods.errors import UserError


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode())


def write_json(path: Path, document: Any) -> None:
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}. Mend that line; text values need quotes.") from None


def set_aside(paths: Sequence[Path], why: str) -> str:
    """Rename the files that exist, as to `checkpoint.damaged-1.pt`, with a number that is free. Returns that mark."""

    def marked(path: Path, mark: str) -> Path:
        return path.with_suffix(f".{mark}{path.suffix}")

    marks = (f"{why}-{number}" for number in itertools.count(1))
    mark = next(mark for mark in marks if not any(marked(path, mark).exists() for path in paths))
    for path in paths:
        if path.exists():
            path.rename(marked(path, mark))
    return mark


def digest(document: Any) -> str:
    """Sixteen hex digits that identify a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]
