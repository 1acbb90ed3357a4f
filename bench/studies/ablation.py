"""Run the variants of an experiment on the same seeds, beside their baselines."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.experiments.experiment import Experiment
from bench.experiments.plan import MAX_RUNS, Planner, check_settings
from bench.reports.effects import effects, write_effects
from bench.running.options import Options
from bench.running.runner import Runner
from bench.runs import folder as files
from bench.runs.record import Record
from bench.runs.settings import flatten
from bench.runs.spec import RunSpec
from bench.studies.variants import MEASURES, Variants
from methods.errors import UserError
from methods.registry import load_part

_UNREAD_IN_TURNS = {
    *("train.epochs", "train.steps", "train.lr", "train.final_lr"),
    *("data.table", "evaluation.architectures", "evaluation.split", "evaluation.score"),
}
"""Recorded with a `forget` run, which has a schedule of its own and ranks nothing."""


@dataclass(frozen=True)
class AblationPlan:
    specs: list[RunSpec]
    varied: list[str]
    defaults: dict[str, Any]
    """The experiment's own value of each varied key, unless its methods disagree on it."""


@dataclass(frozen=True)
class Ablated:
    results: list[Record]
    """Of this shard's runs."""
    effects: pd.DataFrame
    summary: str
    """For a terminal."""


def run_ablation(experiment: Experiment, options: Options, variants: Variants) -> Ablated:
    """The effects are those of the ablation's runs in any shard, and of no other run in the same folder."""
    runner = Runner(options)
    plan = plan_ablation(runner.planner, experiment, variants)
    with runner:
        results = runner.run(plan.specs)
    started = [spec for spec in plan.specs if files.find_record(runner.folder(spec))]
    if not started:
        return Ablated(results, pd.DataFrame(), "")
    # So far there may be bare samplers only, which have no key of an add-on.
    present = {key for spec in started for key in flatten(spec.config)}
    folders, varied = list(map(runner.folder, started)), [key for key in plan.varied if key in present]
    summary = write_effects(folders, varied, options.out, plan.defaults)
    return Ablated(results, effects(folders, varied, plan.defaults), summary)


def plan_ablation(planner: Planner, experiment: Experiment, variants: Variants) -> AblationPlan:
    """Ordered by seed. Variants that a method does not read share one run of it."""
    planner.settle_precision(_variants_of(experiment, variants), MEASURES[variants.measure])
    unvaried = planner.plan(experiment, MEASURES[variants.measure])
    _require_read(experiment, variants, unvaried)
    planned = _plan_valid(planner, experiment, variants)
    unique = {each.id: each for spec in planned for each in (planner.baseline(spec), spec)}
    specs = sorted(unique.values(), key=lambda spec: experiment.seeds.index(spec.seed))

    own = [flatten(spec.config) for spec in unvaried]
    varied = variants.keys
    # A length in epochs unsets one in steps, and the other way round.
    if {"train.epochs", "train.steps"} & set(varied):
        lengths = {key: {flatten(spec.config)[key] for spec in specs} for key in ("train.epochs", "train.steps")}
        varied += [key for key, values in lengths.items() if len(values) > 1 and key not in varied]
    values = {key: [settings[key] for settings in own if key in settings] for key in varied}
    defaults = {key: each[0] for key, each in values.items() if each.count(each[0]) == len(each)}
    return AblationPlan(specs, varied, defaults)


def _variants_of(experiment: Experiment, variants: Variants) -> list[Experiment]:
    return [experiment.updated(settings=changes) for changes in variants.combinations]


def _require_read(experiment: Experiment, variants: Variants, specs: Sequence[RunSpec]) -> None:
    read = {key for spec in specs for key in _keys_read(spec)}
    for changes in variants.combinations:
        for key in changes.keys() - read:
            # A misspelt key gets the usual message, with the nearest name.
            check_settings(experiment.updated(settings={key: changes[key]}))
            raise UserError(
                f"No run of {', '.join(experiment.methods)} reads '{key}' when it measures {variants.measure}, so "
                "varying it changes nothing. Vary another key, or change --methods or --measure."
            )


def _keys_read(spec: RunSpec) -> set[str]:
    keys = set(flatten(spec.config))
    if spec.kind == "rank":
        return keys
    # Fixed architectures take the sampler's place.
    sampler = load_part(spec.locators[0]).section
    return {key for key in keys - _UNREAD_IN_TURNS if key.partition(".")[0] != sampler}


def _plan_valid(planner: Planner, experiment: Experiment, variants: Variants) -> list[RunSpec]:
    """A contradictory combination is named and left out. A value that is then never run is refused."""
    if (count := len(variants.combinations) * len(experiment.methods) * len(experiment.seeds)) > MAX_RUNS:
        raise UserError(f"This makes up to {count:,} runs, and the limit is {MAX_RUNS:,}. Give fewer values or seeds.")
    specs: list[RunSpec] = []
    refused: dict[str, UserError] = {}
    users: dict[str, list[str]] = defaultdict(list)
    for changes in variants.combinations:
        assignments = [f"{key}={value}" for key, value in changes.items()]
        name = " ".join(assignments)
        for assignment in assignments:
            users[assignment].append(name)
        try:
            specs += planner.plan(experiment.updated(settings=changes), MEASURES[variants.measure])
        except UserError as error:
            refused[name] = error
    for names in users.values():
        if all(name in refused for name in names):
            raise UserError(f"Cannot run {names[0]}. {refused[names[0]]}")
    for name, reason in refused.items():
        logging.getLogger(__name__).warning("Left out %s. %s", name, reason)
    return specs
