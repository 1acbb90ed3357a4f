"""From a name such as `gdas+ogl` or `my_file.py:MyMethod` to the classes of its parts."""

import hashlib
import importlib.util
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import get_args

from pydantic import ValidationError

from methods.contract import AddOn, Part, Sampler, Trains
from methods.errors import UserError, suggest
from methods.method import section_of
from methods.settings import Settings
from methods.sources import first_digest, own_files, source_digest

ENTRY_POINTS = "oglbench.methods"
BUILT_IN = {
    "randomnas": "methods.samplers.randomnas:RandomNAS",
    "spos": "methods.samplers.spos:SPOS",
    "fairnas": "methods.samplers.fairnas:FairNAS",
    "pada": "methods.samplers.pada:PADA",
    "gdas": "methods.samplers.gdas:GDAS",
    "darts": "methods.samplers.darts:DARTS",
    "darts2": "methods.samplers.darts2:DARTS2",
    "drnas": "methods.samplers.drnas:DrNAS",
    "setn": "methods.samplers.setn:SETN",
    "enas": "methods.samplers.enas:ENAS",
    "multipath": "methods.samplers.multipath:Multipath",
    "weighted": "methods.samplers.weighted:Weighted",
    "ogl": "methods.addons.ogl:OGL",
    "ogl-literal": "methods.addons.ogl:LiteralOGL",
    "ogl-guard": "methods.addons.ogl:GuardOGL",
    "nsas": "methods.addons.nsas:NSAS",
    "wpl": "methods.addons.wpl:WPL",
    "di": "methods.addons.di:DI",
    "dynas": "methods.addons.dynas:DYNAS",
    "muon": "methods.addons.muon:Muon",
    "exhaustive": "methods.addons.exhaustive:Exhaustive",
}
_TRAINING_HOOKS = ("order_images", "watch", "after_backward", "after_step", "end_turn")
_LEAVE_TRAINING_ALONE = {"pick", "diagnostics", "Settings", "__annotate_func__"}
_one_at_a_time = threading.RLock()
"""Trials are planned in several threads, and a process has one standard output and one set of modules."""
_loaded_files: dict[str, tuple[Path, bytes]] = {}
"""The file of each of the plug-ins' modules, and its content when it was loaded."""


@dataclass(frozen=True)
class LoadedPart:
    name: str
    """As shown in results: it holds no folder."""
    locator: str
    """Loads the part again from any working directory."""
    part: type[Part]
    source: str | None
    """A digest of a plug-in's source. None for a built-in part."""
    first_source: str | None = None
    """The same as the first release computed it, if that covers all of the plug-in's files."""

    @property
    def section(self) -> str:
        return section_of(self.part)


@cache
def known_parts() -> dict[str, str]:
    """The `module:Class` of each built-in and installed part."""
    installed = {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINTS)}
    return BUILT_IN | {name: target for name, target in installed.items() if name not in BUILT_IN}


def load_part(name: str, folder: Path = Path()) -> LoadedPart:
    """A relative file name is looked for in `folder`."""
    with _one_at_a_time:
        return _load_part(name.strip(), folder)


def _load_part(name: str, folder: Path) -> LoadedPart:
    if ":" not in name:
        if name.endswith(".py"):
            raise UserError(f"Name the class in '{name}' too, as in '{name}:MyMethod'.")
        name = name.lower()
        if name not in known_parts():
            raise UserError(f"There is no method '{name}'. {suggest(name, known_parts())}")
    place, _, attribute = known_parts().get(name, name).rpartition(":")
    locator = name
    try:
        if name in BUILT_IN:
            module = importlib.import_module(place)
        else:
            _forget_edited_modules()
            with printing_to_stderr():
                if place.endswith(".py"):
                    file = (folder / Path(place).expanduser()).resolve()
                    name, locator = f"{file.name}:{attribute}", f"{file}:{attribute}"
                    module = _run_file(file, file.read_bytes())
                else:
                    module = importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise UserError(f"The plug-in '{name}' cannot be loaded: {type(error).__name__}: {error}") from error
    if not hasattr(module, attribute):
        classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
        raise UserError(f"The plug-in '{name}' names no class of {place}. {suggest(attribute, classes)}")
    part = getattr(module, attribute)
    _check_contract(name, part)
    if name in BUILT_IN:
        return LoadedPart(name, locator, part, None)
    files = own_files(module, part)
    _loaded_files.update({each: (file, file.read_bytes()) for each, file in files.items()})
    return LoadedPart(name, locator, part, source_digest(files), first_digest(files, part))


def load_method(method: str, folder: Path = Path()) -> list[LoadedPart]:
    """The sampler, then the add-ons in the order written."""
    return compose([load_part(name, folder) for name in method.split("+")])


def compose(parts: list[LoadedPart]) -> list[LoadedPart]:
    """Refuse a combination that has no meaning."""
    first, *rest = parts
    if not issubclass(first.part, Sampler):
        raise UserError(f"'{first.name}' is an add-on. Put a sampler before it, as in 'randomnas+{first.name}'.")
    sections = {first.section: first.name}
    for other in rest:
        if not issubclass(other.part, AddOn):
            raise UserError(f"'{first.name}' and '{other.name}' are both samplers. Separate methods with a comma.")
        if first.part.trains not in other.part.suits:
            raise UserError(
                f"'{other.name}' has no meaning on '{first.name}', which trains {first.part.trains} a step. "
                f"Use it on a sampler that trains {' or '.join(other.part.suits)}."
            )
        if other.section in sections:
            raise UserError(
                f"'{sections[other.section]}' and '{other.name}' both own the settings '{other.section}.*'. Keep one."
            )
        sections[other.section] = other.name
    return parts


def built_in_bases(part: LoadedPart) -> list[LoadedPart]:
    """The built-in part itself, or those from which a plug-in derives."""
    if not part.source:
        return [part]
    bases = {f"{base.__module__}:{base.__name__}" for base in part.part.__mro__}
    return [load_part(name) for name, target in BUILT_IN.items() if target in bases]


def is_uniform(part: type[Part]) -> bool:
    """Whether fixed paths can take its place with nothing lost. A subclass's own code voids its base's promise."""
    if not getattr(part, "uniform", False):
        return False
    declared = next(place for place, base in enumerate(part.__mro__) if "uniform" in vars(base))
    added = {
        name
        for base in part.__mro__[:declared]
        for name, value in vars(base).items()
        if callable(value) or isinstance(value, property | classmethod)
    }
    has_hooks = any(getattr(part, hook) is not getattr(Sampler, hook) for hook in _TRAINING_HOOKS)
    return not has_hooks and added <= _LEAVE_TRAINING_ALONE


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


def _check_contract(name: str, part: object) -> None:
    if not (inspect.isclass(part) and issubclass(part, Sampler | AddOn)):
        raise UserError(f"The plug-in '{name}' must be a subclass of methods.Sampler or methods.AddOn.")
    if missing := sorted(getattr(part, "__abstractmethods__", ())):
        raise UserError(f"The plug-in '{name}' must define {' and '.join(missing)}.")
    if not (inspect.isclass(part.Settings) and issubclass(part.Settings, Settings)):
        raise UserError(f"The Settings of the plug-in '{name}' must be a subclass of methods.Settings.")
    # Typed keys are read in lower case, so any other name could never be set or tuned.
    if capitals := [key for key in (section_of(part), *part.Settings.model_fields) if key != key.lower()]:
        raise UserError(f"The plug-in '{name}' must name its section and settings in lower case, not '{capitals[0]}'.")
    try:
        part.Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
        raise UserError(f"Each setting of the plug-in '{name}' needs a valid default ({cause}).") from None
    try:
        inspect.signature(part).bind("context", "settings", "rng")
    except TypeError:
        raise UserError(f"The plug-in '{name}' must create its state in setup(), and not define __init__.") from None
    kinds = get_args(Trains)
    if issubclass(part, Sampler) and part.trains not in kinds:
        raise UserError(f"The plug-in '{name}' must set trains to one of {kinds}.")
    if issubclass(part, AddOn) and not (part.suits and all(kind in kinds for kind in part.suits)):
        raise UserError(f"The plug-in '{name}' must set suits to a tuple of some of {kinds}.")
