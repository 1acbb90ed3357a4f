"""The best settings of a set of studies, as an experiment file that needs no other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import tomli_w

from bench.experiments.experiment import TUNING_TRIALS, Experiment
from bench.experiments.plan import method_settings
from bench.experiments.spec import RunSpec
from methods.registry import load_part


def tuned_file(experiment: Experiment, winners: Sequence[tuple[RunSpec, Mapping[str, Any]]], trials: int) -> str:
    """`winners` has a run of each method, and the values that were chosen for it."""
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
