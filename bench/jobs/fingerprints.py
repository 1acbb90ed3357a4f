"""What the built-in code computes for a run. An edit that changes this gives new runs, and any other edit does not."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor

import bench
import methods
import ogl
from bench.files import digest
from bench.jobs.miniature import run_miniature, shrunk
from bench.jobs.settings import SECTIONS
from bench.runs import first_release
from bench.runs.settings import SPACE, Sections, comparable
from bench.runs.spec import Kind
from bench.spaces.registry import BUILT_IN, DEFAULT, STAND_IN, load_space
from bench.spaces.space import Architecture, Space
from methods.contract import Judge, Sampler, UniformSampler
from methods.errors import UserError
from methods.method import only_picks
from methods.registry import LoadedPart, built_in_bases
from methods.selection import EvolutionSettings, RandomPickSettings

VERSION = 1
"""Raised for a change to what runs compute that no miniature reaches: in loading images, in bf16, or on a GPU."""
UNIFORM = ""
"""Among the first release's fingerprints, that of the harness with no part."""


class _Uniform(UniformSampler):
    """Stands in where a miniature has no built-in sampler."""

    def pick(self, judge: Judge) -> Architecture:
        return self.context.space.sample(self.rng)

    def learned_gates(self) -> Tensor:
        mask = self.context.space.mask
        return mask.flatten().cumsum(0).view_as(mask).sin().softmax(1)


def harness_digest() -> str:
    """Of the harness's source files as they are on disk now."""
    files = [file for package in (bench, methods, ogl) for file in sorted(Path(package.__path__[0]).rglob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()[:16]


LOADED_HARNESS = harness_digest()


def fingerprints(kind: Kind, parts: Sequence[LoadedPart], config: Sections) -> dict[str, str]:
    """Of the sampler alone and of the whole method, with the run's own settings. No plug-in's code is run."""
    return {"sampler": _fingerprint(kind, parts[:1], config), "method": _fingerprint(kind, parts, config)}


def training_fingerprint(parts: Sequence[LoadedPart], config: Sections) -> str:
    """Equal for ranking runs that train one supernet on a seed, however they then score and pick."""
    training = [part for part in parts if not only_picks(part.part)]
    decisive = {name: config[name] for name in ("data", SPACE, "network", "train", "gpu", "monitor") if name in config}
    for part in training:
        picking = [kind for kind in (RandomPickSettings, EvolutionSettings) if issubclass(part.part.Settings, kind)]
        unread = {name: value for kind in picking if not part.source for name, value in kind().model_dump().items()}
        decisive[part.section] = config[part.section] | unread
    code = _fingerprint("rank", training, decisive | {"evaluation": first_release.SHARED_SETTINGS["evaluation"]})
    return digest([code, [[part.name, part.source] for part in training], comparable(decisive, {})])


def first_sources(kind: Kind, space: Space, parts: Sequence[LoadedPart]) -> dict[str, str] | None:
    """The `sources` that the first release recorded for this method, or None if the code has changed its meaning."""
    built_in = {each.name: each for part in parts for each in built_in_bases(part)}
    if (
        space.name != DEFAULT
        or max(VERSION, space.version) > 1
        or any(part.part.version > 1 for part in built_in.values())
    ):
        return None
    known = first_release.FINGERPRINTS.get(kind, {})
    alone: dict[str, LoadedPart | None] = {**built_in} or {UNIFORM: None}
    if any(name not in known or known[name] != part_fingerprint(kind, part) for name, part in alone.items()):
        return None
    sources = {part.name: part.first_source or "" for part in parts if part.source}
    return sources if all(sources.values()) else None


def part_fingerprint(kind: Kind, part: LoadedPart | None) -> str:
    """Of one built-in part, with the settings of the first release."""
    config = first_release.SHARED_SETTINGS | {SPACE: {"name": DEFAULT}}
    if part is None:
        return _miniature(kind, [], config)
    return _miniature(kind, [part], config | {part.section: first_release.PART_SETTINGS.get(part.name, {})})


def _fingerprint(kind: Kind, parts: Sequence[LoadedPart], config: Sections) -> str:
    built_in = [part for part in parts if not part.source]
    bases = [base for part in parts if part.source for base in built_in_bases(part)]
    if config[SPACE]["name"] not in BUILT_IN:
        config = config | {SPACE: {"name": STAND_IN}}
    harness_version = VERSION + load_space(config[SPACE]["name"]).version - 1
    versions = [harness_version, *(part.part.version for part in (*built_in, *bases))]
    return digest([_miniature(kind, built_in, config), [part_fingerprint(kind, base) for base in bases], versions])


def _miniature(kind: Kind, parts: Sequence[LoadedPart], config: Sections) -> str:
    sections = [section for section in config if section in SECTIONS.keys() - {"data", "gpu", "truth"}]
    shared = shrunk({section: SECTIONS[section].in_miniature(config[section]) for section in sections})
    own = [part.part.Settings.in_miniature(config[part.section]) for part in parts]
    classes: tuple[Any, ...] = tuple(part.part for part in parts)
    try:
        return _run_once(kind, classes, json.dumps([shared, own], sort_keys=True))
    except Exception as error:
        name = "+".join(part.name for part in parts)
        raise UserError(f"'{name}' fails in a trial of a few steps: {type(error).__name__}: {error}.") from error


@cache
def _run_once(kind: Kind, classes: tuple[Any, ...], settings: str) -> str:
    shared, own = json.loads(settings)
    parts = [(part, part.Settings(**values)) for part, values in zip(classes, own, strict=True)]
    if not (classes and issubclass(classes[0], Sampler)):
        parts.insert(0, (_Uniform, None))
    return run_miniature(kind, shared, parts)
