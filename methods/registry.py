"""From a name such as `gdas+ogl` or `my_file.py:MyMethod` to the classes of its parts."""

import hashlib
import importlib
import inspect
import sys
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


@dataclass(frozen=True)
class LoadedPart:
    name: str
    """As shown in results: it holds no folder."""
    locator: str
    """Loads the part again from any working directory."""
    part: type[Part]
    source: str | None
    """A digest of a plug-in's source. None for a built-in part."""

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
    name = name.strip()
    if ":" not in name:
        if name.endswith(".py"):
            raise UserError(f"Name the class in '{name}' too, as in '{name}:MyMethod'.")
        name = name.lower()
        if name not in known_parts():
            raise UserError(f"There is no method '{name}'. {suggest(name, known_parts())}")
    place, _, attribute = known_parts().get(name, name).rpartition(":")
    locator = name
    try:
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
    return LoadedPart(name, locator, part, None if name in BUILT_IN else _source_digest(part))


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


def _source_digest(part: type[Part]) -> str:
    """Covers the files of the class and of its base classes, but for the built-in ones."""
    modules = [sys.modules[base.__module__] for base in part.__mro__ if issubclass(base, Part)]
    files = [module.__file__ for module in modules if module.__name__.partition(".")[0] != "methods"]
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if file)).hexdigest()[:16]
