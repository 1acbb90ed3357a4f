"""From a name such as `gdas+ogl` or `my_file.py:MyMethod` to the classes of its parts."""

import importlib
import inspect
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from methods.contract import AddOn, Part, Sampler, Trains
from methods.errors import UserError, suggest
from methods.loading import load_class
from methods.method import section_of
from methods.settings import Settings
from methods.sources import first_digest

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
_TRAINING_HOOKS = ("order_images", "watch", "extra_loss", "after_backward", "after_step", "end_turn", "end_training")
_LEAVE_TRAINING_ALONE = {"pick", "diagnostics", "Settings", "__annotate_func__"}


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
    name = name.strip()
    if ":" not in name:
        if name.endswith(".py"):
            raise UserError(f"Name the class in '{name}' too, as in '{name}:MyMethod'.")
        name = name.lower()
        if name not in known_parts():
            raise UserError(f"There is no method '{name}'. {suggest(name, known_parts())}")
    if name in BUILT_IN:
        place, _, attribute = BUILT_IN[name].partition(":")
        return LoadedPart(name, name, getattr(importlib.import_module(place), attribute), None)
    loaded = load_class(name, known_parts().get(name, name), "plug-in", _check_contract, folder)
    return LoadedPart(
        loaded.name, loaded.locator, loaded.found, loaded.source, first_digest(loaded.files, loaded.found)
    )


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
