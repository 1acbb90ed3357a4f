"""From a name such as `gdas+ogl` or `my_file.py:MyMethod` to the classes of its parts."""

import importlib
import inspect
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from methods.contract import AddOn, Declared, Sampler, Trains
from methods.errors import UserError, suggest
from methods.loading import load_class
from methods.method import section_of
from methods.ranking import Needs, Ranker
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
    "fewshot": "methods.addons.fewshot:FewShot",
    "params": "methods.rankers.counts:Params",
    "flops": "methods.rankers.counts:Flops",
    "synflow": "methods.rankers.synflow:SynFlow",
    "naswot": "methods.rankers.naswot:NASWOT",
    "jacov": "methods.rankers.jacov:Jacov",
    "zico": "methods.rankers.zico:ZiCo",
    "meco": "methods.rankers.meco:MeCo",
    "aznas": "methods.rankers.aznas:AZNAS",
    "trainability": "methods.rankers.trainability:Trainability",
    "isometry": "methods.rankers.isometry:Isometry",
    "accuracy": "methods.rankers.inherited:Accuracy",
    "loss": "methods.rankers.inherited:Loss",
    "probe": "methods.rankers.inherited:Probe",
    "smoothed": "methods.rankers.inherited:Smoothed",
    "gates": "methods.rankers.inherited:Gates",
}
_TRAINING_HOOKS = ("order_images", "watch", "extra_loss", "after_backward", "after_step", "end_turn", "end_training")
_LEAVE_TRAINING_ALONE = {"pick", "diagnostics", "Settings", "__annotate_func__"}


@dataclass(frozen=True)
class LoadedPart:
    name: str
    """As shown in results: it holds no folder."""
    locator: str
    """Loads the part again from any working directory."""
    part: type[Declared]
    source: str | None
    """A digest of a plug-in's source. None for a built-in part."""
    first_source: str | None = None
    """The same as the first release computed it, if that covers all of the plug-in's files."""

    @property
    def section(self) -> str:
        return section_of(self.part)

    @property
    def is_ranker(self) -> bool:
        return issubclass(self.part, Ranker)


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
    """The sampler, the add-ons and the rankers, in the order written."""
    return compose([load_part(name, folder) for name in method.split("+")])


def compose(parts: list[LoadedPart]) -> list[LoadedPart]:
    """Refuse a combination that has no meaning."""
    first, sections = parts[0], dict[str, str]()
    sampler = first.part if issubclass(first.part, Sampler) else None
    for before, part in zip([None, *parts], parts, strict=False):
        if issubclass(part.part, Ranker):
            _require_needs(part.name, part.part.needs, sampler)
        elif before and before.is_ranker:
            raise UserError(f"Rankers come last. Put '{part.name}' before '{before.name}'.")
        elif issubclass(part.part, AddOn):
            if sampler is None:
                raise UserError(f"'{part.name}' is an add-on. Put a sampler before it, as in 'randomnas+{part.name}'.")
            if sampler.trains not in part.part.suits:
                raise UserError(
                    f"'{part.name}' has no meaning on '{first.name}', which trains {sampler.trains} a step. "
                    f"Use it on a sampler that trains {' or '.join(part.part.suits)}."
                )
        elif before:
            raise UserError(f"'{first.name}' and '{part.name}' are both samplers. Separate methods with a comma.")
        if part.section in sections:
            raise UserError(
                f"'{sections[part.section]}' and '{part.name}' both own the settings '{part.section}.*'. Keep one."
            )
        sections[part.section] = part.name
    return parts


def _require_needs(name: str, needs: Needs, sampler: type[Sampler] | None) -> None:
    if needs == "gates" and (sampler is None or sampler.learned_gates is Sampler.learned_gates):
        raise UserError(f"'{name}' needs a sampler that learns gates, as in 'gdas+{name}'.")
    if needs == "a supernet" and sampler is None:
        raise UserError(f"'{name}' needs a trained supernet. Put a sampler before it, as in 'randomnas+{name}'.")


def built_in_bases(part: LoadedPart) -> list[LoadedPart]:
    """The built-in part itself, or those from which a plug-in derives."""
    if not part.source:
        return [part]
    bases = {f"{base.__module__}:{base.__name__}" for base in part.part.__mro__}
    return [load_part(name) for name, target in BUILT_IN.items() if target in bases]


def is_uniform(part: type[Declared]) -> bool:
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
    if not (inspect.isclass(part) and issubclass(part, Sampler | AddOn | Ranker)):
        raise UserError(f"The plug-in '{name}' must be a subclass of methods.Sampler, methods.AddOn or methods.Ranker.")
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
    if issubclass(part, Ranker) and part.needs not in get_args(Needs):
        raise UserError(f"The plug-in '{name}' must set needs to one of {get_args(Needs)}.")
