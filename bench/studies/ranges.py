"""What is tuned for each method, and the run that a trial's settings make."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bench.data.table import load_table
from bench.experiments.experiment import Experiment
from bench.experiments.plan import Planner
from bench.experiments.settings import resolve_section
from bench.jobs.scored import scored_architectures
from bench.measuring.settings import EvaluationSettings
from bench.runs.settings import Sections, comparable, flatten
from bench.runs.spec import RunSpec
from bench.spaces.registry import load_space
from bench.training.settings import TrainSettings
from methods.errors import UserError, suggest
from methods.registry import load_part
from methods.settings import Settings, Tunable

TUNING_SEED = 10**18
"""The first number that `parse_seeds` refuses, so no reported run can have this seed or a later one."""


@dataclass(frozen=True)
class Ranges:
    base: RunSpec
    """The method's own settings, scored on the tuning architectures with the tuning seed."""
    models: dict[str, type[Settings]]
    tuned: dict[str, Tunable]
    planner: Planner

    def own_values(self) -> dict[str, Any]:
        settings = flatten(self.base.config)
        return {key: settings[key] for key in self.tuned}

    def config(self, values: Mapping[str, Any]) -> Sections:
        """Raises UserError if the values contradict each other or a setting that is not tuned."""
        settings = flatten(self.base.config) | dict(values)
        resolved = {section: resolve_section(section, model, settings) for section, model in self.models.items()}
        return self.base.config | resolved

    def spec(self, values: Mapping[str, Any], repeat: int = 0) -> RunSpec:
        return self.planner.varied(self.base, self.config(values), TUNING_SEED + repeat)

    def identity(self) -> dict[str, Any]:
        """All that must stay the same for two trials to be comparable, but for the code, which their ids cover."""
        base = self.base
        return {
            **flatten(comparable(base.config, {})),
            **{f"the range of {key}": repr(values) for key, values in self.tuned.items()},
            "the images": base.data["digest"],
            "the table": base.table and base.table["digest"],
            "the device": base.device.partition(":")[0],
            "the earlier tuning_trials": base.tuning_trials,
        }


def plan_ranges(planner: Planner, experiment: Experiment, keep: Collection[str] = ()) -> list[Ranges]:
    """One for each method. The keys in `keep` stay at the experiment's values."""
    scored = resolve_section("evaluation", EvaluationSettings, experiment.settings)["architectures"]
    if isinstance(scored, str) and scored != "all":
        # The tuned file would confirm the settings on the very architectures that chose them.
        raise UserError("Tuning scores the tuning fifth, and no list. Set evaluation.architectures to a number.")
    held_out = replace(experiment.updated(settings={"evaluation.split": "tuning"}), seeds=(TUNING_SEED,))
    specs = planner.plan(held_out)
    _require_an_objective(specs[0])
    declared = [_declared(spec, planner) for spec in specs]
    tunable = {key for ranges in declared for key in ranges.tuned}
    for key in keep:
        if key not in tunable:
            raise UserError(f"--keep {key} names no setting that these methods tune. {suggest(key, tunable)}")
    planned = [replace(each, tuned={k: v for k, v in each.tuned.items() if k not in keep}) for each in declared]
    for ranges in planned:
        if not ranges.tuned:
            raise UserError(
                f"--keep leaves '{ranges.base.method}' nothing to tune. Keep less, or leave the method out."
                if keep
                else f"'{ranges.base.method}' has nothing to tune. Leave it out."
            )
    return planned


def _declared(spec: RunSpec, planner: Planner) -> Ranges:
    parts = [load_part(locator) for locator in spec.locators]
    # The training settings come first, so that the random trials of all methods draw the same values for them.
    models: dict[str, type[Settings]] = {} if parts[0].is_ranker else {"train": TrainSettings}
    models |= {part.section: part.part.Settings for part in parts}
    tuned = flatten({section: model.tuning_ranges() for section, model in models.items()})
    return Ranges(spec, models, tuned, planner)


def _require_an_objective(spec: RunSpec) -> None:
    space, evaluation = load_space(spec.config["space"]["name"]), EvaluationSettings(**spec.config["evaluation"])
    table = load_table(spec.config["data"]["name"], spec.config["data"]["table"], space)
    if len(scored_architectures(evaluation, space, spec.data["name"], table)) < 2:
        raise UserError(
            "Only one architecture of the tuning fifth would be scored, and tau needs two. "
            "Raise evaluation.architectures, or train a larger table."
        )
