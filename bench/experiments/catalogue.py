"""What can be run: methods, experiments and settings."""

import inspect
from typing import Any

from bench.experiments.experiment import bundled_names, load_experiment
from bench.jobs.settings import SECTIONS
from bench.spaces.registry import known_spaces, load_space
from methods.contract import Sampler
from methods.errors import UserError
from methods.registry import is_uniform, known_parts, load_part
from methods.settings import Range, Settings, Tunable


def catalogue() -> dict[str, dict[str, Any]]:
    methods: dict[str, Any] = {}
    sections = dict(SECTIONS)
    for name in known_parts():
        try:
            loaded = load_part(name)
        except UserError as error:
            methods[name] = {"role": "broken", "rule": str(error)}
            continue
        part = loaded.part
        sections.setdefault(loaded.section, part.Settings)
        methods[name] = {
            "role": "ranker" if loaded.is_ranker else "sampler" if issubclass(part, Sampler) else "add-on",
            "rule": (inspect.getdoc(part) or "").partition("\n")[0],
            "paper": part.paper or "none",
            "passes": part.passes,
            "uniform": is_uniform(part),
            "settings": {key: about["default"] for key, about in _settings(loaded.section, part.Settings).items()},
        }
    return {
        "methods": methods,
        "spaces": {name: _describe_space(name) for name in known_spaces()},
        "experiments": {name: load_experiment(name).description for name in bundled_names()},
        "settings": {key: about for name, model in sections.items() for key, about in _settings(name, model).items()},
    }


def _describe_space(name: str) -> str:
    try:
        return (inspect.getdoc(load_space(name)) or "").partition("\n")[0]
    except UserError as error:
        return str(error)


def _settings(section: str, model: type[Settings]) -> dict[str, dict[str, Any]]:
    ranges = model.tuning_ranges()
    return {
        f"{section}.{name}": {
            "default": field.get_default(call_default_factory=True),
            "description": field.description,
            "tuned": _in_words(ranges[name]) if name in ranges else None,
        }
        for name, field in model.model_fields.items()
    }


def _in_words(values: Tunable) -> str:
    return f"{values.low:g} to {values.high:g}" if isinstance(values, Range) else ", ".join(map(str, values))
