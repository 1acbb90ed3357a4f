"""The best settings of a set of studies, as an experiment file that needs no other."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from bench.experiments.experiment import TUNING_TRIALS, Experiment
from bench.experiments.overrides import method_settings
from bench.outputs import Outputs, endings
from bench.runs.spec import RunSpec
from methods.registry import load_part

Winners = Sequence[tuple[RunSpec, Mapping[str, Any]]]
"""A run of each method, and the values that were chosen for it."""


def write_tuned_file(out: Path, experiment: Experiment, winners: Winners, trials: int) -> Path:
    """Under a name that holds no other method's settings, and no file that the user wrote or edited."""
    outputs, methods = Outputs(out, remember=True), {spec.method for spec, _ in winners}
    names = (f"{experiment.name}-tuned{ending}.toml" for ending in endings())
    name = next(name for name in names if outputs.may_write(name, partial(_is_outdated, methods=methods)))
    outputs.write(name, _text(experiment, winners, trials).encode())
    return out / name


def _is_outdated(content: bytes, methods: set[str]) -> bool:
    try:
        document = tomllib.loads(content.decode())
        return "with the best of" in document["description"] and set(document["overrides"]) <= methods
    except (ValueError, KeyError, TypeError):
        return False


def _text(experiment: Experiment, winners: Winners, trials: int) -> str:
    overrides = {}
    for spec, values in winners:
        own = method_settings(replace(experiment, settings={}), [load_part(locator) for locator in spec.locators])
        # Settings that were tuned before owe something to those trials too.
        overrides[spec.method] = {TUNING_TRIALS: spec.tuning_trials + trials} | _in_sections(
            {key: value for key, value in (own | dict(values)).items() if key != TUNING_TRIALS}
        )
    return tomli_w.dumps(
        {
            "description": f"{experiment.name}, with the best of {trials} trials for each method",
            "methods": ["+".join(spec.locators) for spec, _ in winners],
            "seeds": experiment.seeds,
            # Whatever the experiment scored before, the architectures that chose these settings must not judge them.
            **_in_sections({**experiment.settings, "evaluation.split": "reporting"}),
            "overrides": overrides,
        }
    )


def _in_sections(settings: Mapping[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.partition(".")
        # TOML has no null: such a setting is left unset.
        if value is not None:
            sections.setdefault(section, {})[name] = value
    return sections
