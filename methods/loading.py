"""Importing a user's class from a file or a module."""

import hashlib
import importlib.util
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from methods.errors import UserError, suggest
from methods.sources import own_files, source_digest

_one_at_a_time = threading.RLock()
"""Trials are planned in several threads, and a process has one standard output and one set of modules."""
_loaded_files: dict[str, tuple[Path, bytes]] = {}
"""The file of each of the plug-ins' modules, and its content when it was loaded."""


class Loaded(NamedTuple):
    name: str
    """As shown in results: it holds no folder."""
    locator: str
    """Loads the class again from any working directory."""
    found: Any
    files: dict[str, Path]
    source: str


def load_class(
    name: str, target: str, role: str, check: Callable[[str, object], None], folder: Path = Path()
) -> Loaded:
    """`target` is the `module:Class` or `file.py:Class` that `name` stands for. A file is looked for in `folder`."""
    place, _, attribute = target.rpartition(":")
    locator = name
    with _one_at_a_time:
        try:
            _forget_edited_modules()
            with printing_to_stderr():
                if place.endswith(".py"):
                    file = (folder / Path(place).expanduser()).resolve()
                    name, locator = f"{file.name}:{attribute}", f"{file}:{attribute}"
                    module = _run_file(file, file.read_bytes())
                else:
                    module = importlib.import_module(place)
        except (Exception, SystemExit) as error:
            raise UserError(f"The {role} '{name}' cannot be loaded: {type(error).__name__}: {error}") from error
        if not hasattr(module, attribute):
            classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
            raise UserError(f"The {role} '{name}' names no class of {place}. {suggest(attribute, classes)}")
        check(name, found := getattr(module, attribute))
        files = own_files(module, found)
        _loaded_files.update({each: (file, file.read_bytes()) for each, file in files.items()})
        return Loaded(name, locator, found, files, source_digest(files))


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Standard output is kept for the command's result, also against compiled code and child processes."""
    with _one_at_a_time:
        sys.stdout.flush()
        kept = os.dup(1)
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            sys.stdout.flush()
            os.dup2(kept, 1)
            os.close(kept)


def _forget_edited_modules() -> None:
    """After an edit Python would go on with what it has loaded, as in a notebook, while each run loads the new code."""
    if all(file.is_file() and file.read_bytes() == content for file, content in _loaded_files.values()):
        return
    for name, (file, _) in _loaded_files.items():
        if name != "__main__":
            sys.modules.pop(name, None)
        # Cached bytecode misses an edit within the same second.
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    _loaded_files.clear()
    _run_file.cache_clear()
    importlib.invalidate_caches()


@cache
def _run_file(file: Path, source: bytes) -> ModuleType:
    # Compiled from the bytes just read: cached bytecode misses an edit within the same second.
    module = ModuleType(f"oglbench_plugin_{hashlib.sha256(bytes(file) + source).hexdigest()[:16]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), vars(module))
    return module
