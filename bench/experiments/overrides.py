"""Which `[overrides]` tables belong to a method. One that seems meant for a method, and misses it, is refused."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.experiments.experiment import TUNING_TRIALS, Experiment, layered
from bench.jobs.settings import SECTIONS
from methods.errors import UserError, suggest
from methods.registry import LoadedPart, compose, known_parts, load_part

Parts = Sequence[LoadedPart]


def method_settings(experiment: Experiment, parts: Parts) -> dict[str, Any]:
    """The shared settings, then each part's overrides, then the whole method's."""
    tables = []
    for name, values in experiment.overrides.items():
        with suppress(UserError):
            tables.append((_origins(_named(experiment, name, parts)), values))
    settings, own = dict(experiment.settings), _origins(parts)
    for origin in own:
        for named, values in tables:
            # What was tuned for a bare sampler is not handed on to the methods that build on it.
            if named == [origin] and TUNING_TRIALS not in values:
                settings = layered(settings, values)
    for named, values in tables:
        if named == own:
            settings = layered(settings, values)
    return settings


def checked_tables(experiment: Experiment, methods: Sequence[Parts]) -> list[tuple[Parts, dict[str, Any]]]:
    """The parts and settings of each table whose parts can be loaded here."""
    used, tables = [part for parts in methods for part in parts], {}
    listed = {_spelling(part) for method in experiment.listed for part in method.split("+")}
    for name, values in experiment.overrides.items():
        _require_own_settings(name, values)
        try:
            parts = _named(experiment, name, used)
            tables[name] = compose(parts) if len(parts) > 1 else parts
        except UserError as error:
            # The file may list a plug-in that this command leaves out, and that this machine lacks.
            if not (":" in name and all(_spelling(part) in listed for part in name.split("+"))):
                hint = f" {suggest(name, experiment.methods)}" if ":" in name else ""
                raise UserError(f"The overrides of '{name}' name no method. {error}{hint}") from None
    _require_same_order(experiment, methods, tables)
    return [
        (parts, {key: value for key, value in experiment.overrides[name].items() if key != TUNING_TRIALS})
        for name, parts in tables.items()
    ]


def _require_own_settings(name: str, values: Mapping[str, Any]) -> None:
    trials = values.get(TUNING_TRIALS, 0)
    if type(trials) is not int or trials < 0:
        raise UserError(f"{TUNING_TRIALS} = {trials!r} is not valid for '{name}'. Give a whole number.")
    if shared := [key for key in values if key.partition(".")[0] in SECTIONS.keys() - {"train"}]:
        raise UserError(f"'{shared[0]}' must be the same for every method. Move it out of the overrides of '{name}'.")


def _require_same_order(experiment: Experiment, methods: Sequence[Parts], tables: Mapping[str, Parts]) -> None:
    """Add-ons act in the order written, so another order is another method. That is meant only where both are named."""
    orders = [_origins(parts) for parts in methods]
    tabled = {name: _origins(parts) for name, parts in tables.items()}
    listed = set(map(_spelling, experiment.listed))
    for method, order in zip(experiment.methods, orders, strict=True):
        for name, other in tabled.items():
            is_meant = order in tabled.values() or other in orders or {_spelling(method), _spelling(name)} <= listed
            if sorted(other) == sorted(order) and not is_meant:
                raise UserError(
                    f"The overrides of '{name}' miss '{method}', whose add-ons act in another order. "
                    "Write the two alike, or give that method a table of its own."
                )


def _named(experiment: Experiment, name: str, used: Parts) -> list[LoadedPart]:
    """A part goes by the name that results show for it, or by any that loads it."""
    shown = {part.name.lower(): part for part in used}
    parts = []
    for text in (piece.strip() for piece in name.split("+")):
        is_beside_the_file = ":" in text and text not in known_parts() and Path(text).name == text
        parts.append(shown.get(text.lower()) or load_part(text, experiment.folder if is_beside_the_file else Path()))
    return parts


def _origins(parts: Parts) -> list[tuple[str, str]]:
    """Equal for one class, whether it was loaded as a file, a module or an entry point."""
    files = [getattr(sys.modules.get(part.part.__module__), "__file__", None) or part.locator for part in parts]
    return [(str(Path(file).resolve()), part.part.__qualname__) for file, part in zip(files, parts, strict=True)]


def _spelling(method: str) -> str:
    return "+".join(Path(part.strip()).name for part in method.lower().split("+"))
