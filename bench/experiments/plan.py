"""From an experiment to its runs. Every mistake that can be seen before training is refused here."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from bench.devices.hardware import native_precision, precision_warning, resolve_device
from bench.experiments.experiment import TUNING_TRIALS, Experiment, layered
from bench.experiments.fitting import require_meaning, require_regularisers, with_sequence
from bench.experiments.listed import read_listed, require_scorable
from bench.experiments.overrides import checked_tables, method_settings
from bench.experiments.rehearsal import Rehearsal, ended_after, rehearse
from bench.experiments.settings import later_defaults, require_known, resolve_section
from bench.experiments.stages import Stages
from bench.files import digest
from bench.jobs.fingerprints import LOADED_HARNESS, fingerprints, first_sources, harness_digest, training_fingerprint
from bench.jobs.job import sources_of
from bench.jobs.scored import scored_architectures
from bench.jobs.settings import SECTIONS, Config
from bench.runs.settings import SPACE, Sections
from bench.runs.spec import Kind, RunSpec, protocol_of
from bench.runs.stored import StoredRuns
from bench.spaces.registry import load_space
from bench.spaces.space import Architecture
from bench.spaces.subsets import in_fixed_order
from methods.errors import UserError
from methods.method import only_picks
from methods.registry import BUILT_IN, LoadedPart, is_uniform, load_method, load_part

MAX_RUNS = 10_000
TRUTH_CHUNK = 25
"""Architectures in one `truth` run: enough to pay for starting it, few enough to spread over workers."""
_READS: dict[Kind, tuple[str, ...]] = {
    "rank": ("data", SPACE, "network", "train", "evaluation", "monitor"),
    "forget": ("data", SPACE, "network", "train", "evaluation", "forget"),
    "truth": ("data", SPACE, "network", "train", "truth"),
    "retrain": ("data", SPACE, "network", "train"),
}


class Planner:
    """`out` may hold runs that go on."""

    def __init__(self, device: str = "auto", out: Path | None = None, deadline: float = math.inf) -> None:
        if harness_digest() != LOADED_HARNESS:
            raise UserError("The files of ogl-bench have changed since Python loaded them. Start Python again.")
        self.device, self.deadline = resolve_device(device), deadline
        self.stored = None if out is None else StoredRuns(out)
        self.notes: list[str] = []
        """What the user should be told of the plans."""
        self._auto: str | None = None
        self._warned: set[str] = set()
        self._stages = Stages(self.notes, deadline)
        self._listed: dict[str, list[Architecture]] = {}
        self._rehearsals: dict[str, Rehearsal] = {}

    def plan(self, experiment: Experiment, kind: Kind = "rank", alone: Architecture = ()) -> list[RunSpec]:
        """Ordered by seed, so that a cut experiment still has runs to compare. `alone` is what `retrain` trains."""
        if (count := len(experiment.methods) * len(experiment.seeds)) > MAX_RUNS:
            raise UserError(f"This makes {count:,} runs, and the limit is {MAX_RUNS:,}. Split the experiment.")
        with ended_after(self.deadline):
            methods = [] if kind in ("truth", "retrain") else [load_method(method) for method in experiment.methods]
            check_settings(experiment)
        self.settle_precision([experiment], kind)
        shared = self._resolve(experiment.settings, kind, self._auto)
        configs = [self._config(experiment, parts, kind) for parts in methods]
        stage = self._stages.of(shared, kind)
        space, images, table = stage.space, stage.images, stage.table
        variants: list[dict[str, Any]] = [
            self._code(kind, parts, config) | {"tuning_trials": trials}
            for parts, (config, trials) in zip(methods, configs, strict=True)
        ]
        if kind == "rank" and (listed := self._listed.get(shared["evaluation"]["architectures"])):
            require_scorable(listed, shared["evaluation"]["split"], images.name, table)
            variants = [variant | {"architectures": list(map(space.format, listed))} for variant in variants]
        elif kind == "rank":
            scored_architectures(Config.model_validate(shared).evaluation, space, images.name, table)
        elif kind != "forget":
            count = resolve_section("truth", SECTIONS["truth"], experiment.settings)["architectures"]
            cells = list(map(space.format, [alone] if alone else islice(in_fixed_order(space), count)))
            chunks = (cells[at : at + TRUTH_CHUNK] for at in range(0, len(cells), TRUTH_CHUNK))
            code = self._code(kind, [], shared) | {"method": "alone"}
            variants = [code | {"architectures": chunk} for chunk in chunks]
        for variant in variants:
            self._warn_of_precision(variant["config"]["train"]["precision"])
        common: dict[str, Any] = {
            "kind": kind,
            "experiment": experiment.name,
            "device": self.device,
            "protocol": self._protocol(kind, shared),
            "data": {"name": images.name, "digest": images.digest},
            "table": table and table.summary(),
        }
        specs = (RunSpec(seed=seed, **common, **variant) for seed in experiment.seeds for variant in variants)
        return list({spec.id: spec for spec in map(self.continued, specs)}.values())

    def baseline(self, spec: RunSpec) -> RunSpec:
        """The same run without its add-ons, or else without its rankers. It keeps the method's overrides."""
        sampler, *others = map(load_part, spec.locators)
        if not others or sampler.is_ranker:
            return spec
        kept = [] if others[0].is_ranker else [part for part in others if part.is_ranker]
        dropped = {part.section for part in others if part not in kept}
        config = {section: values for section, values in spec.config.items() if section not in dropped}
        return self.continued(replace(spec, **self._code(spec.kind, [sampler, *kept], config), tuning_trials=0))

    def varied(self, spec: RunSpec, config: Sections, seed: int) -> RunSpec:
        """With other values of the same settings. No plug-in is run, so any thread may ask for it."""
        parts = [load_part(locator) for locator in spec.locators]
        found = spec.fingerprints | fingerprints(spec.kind, parts, config)
        training = _training(spec.kind, parts, config, found)
        return self.continued(replace(spec, config=config, seed=seed, fingerprints=found, training=training))

    def continued(self, spec: RunSpec) -> RunSpec:
        spec = replace(spec, stored_id=None)
        return spec if self.stored is None else self.stored.continued(spec)

    def settle_precision(self, experiments: Iterable[Experiment], kind: Kind) -> None:
        """Decide once what `auto` means: the precision in which the stored runs were begun, or else the hardware's."""
        if self._auto is not None:
            return
        automatic = [each for each in experiments if each.settings.get("train.precision", "auto") == "auto"]
        if not automatic:
            return
        begun = set()
        for experiment in automatic:
            for precision in ("bf16", "fp32"):
                with suppress(UserError):
                    protocol = self._protocol(kind, self._resolve(experiment.settings, kind, precision))
                    if self.stored is not None and self.stored.holds_protocol(protocol):
                        begun.add(precision)
        native = self._native_precision()
        self._auto = begun.pop() if len(begun) == 1 else native
        if self._auto != native:
            self.notes.append(
                f"The precision stays {self._auto}, in which these runs were begun. "
                f"--set train.precision={native} makes new ones in this hardware's own."
            )

    def _native_precision(self) -> str:
        return native_precision(self.device)

    def _warn_of_precision(self, precision: str) -> None:
        if precision not in self._warned and (warning := precision_warning(self.device, precision)):
            logging.getLogger(__name__).warning(warning)
        self._warned.add(precision)

    def _protocol(self, kind: Kind, shared: Sections) -> str:
        code = {"source": source} if (source := load_space(shared[SPACE]["name"]).source) else {}
        return protocol_of(kind, shared | {SPACE: shared[SPACE] | code}, later_defaults(shared, []), self.device)

    def _resolve(self, settings: Mapping[str, Any], kind: Kind, auto: str | None) -> Sections:
        sections = _READS[kind] if self.device == "cpu" else (*_READS[kind], "gpu")
        config = {section: resolve_section(section, SECTIONS[section], settings) for section in sections}
        if config["train"]["precision"] == "auto":
            config["train"]["precision"] = auto or self._native_precision()
        space = load_space(config[SPACE]["name"])
        if "forget" in config:
            config["forget"] = with_sequence(config["forget"], space, has_own_overlaps="forget.overlaps" in settings)
        if isinstance(given := config.get("evaluation", {}).get("architectures"), str) and given != "all":
            # The list is known by its content, wherever its file lies.
            listed = read_listed(Path(given).expanduser(), space, "evaluation.architectures =", "a number, all, or ")
            config["evaluation"]["architectures"] = name = f"{len(listed)} listed, {digest(listed)[:8]}"
            self._listed[name] = listed
        if truth := config.pop("truth", None):
            # The count is no part of a run, so that a table can grow without training its first rows again.
            config["train"] |= {name: truth[name] for name in ("steps", "lr") if truth[name] is not None}
        return config

    def _config(self, experiment: Experiment, parts: list[LoadedPart], kind: Kind) -> tuple[Sections, int]:
        """A method's settings, and the trials that chose them."""
        if kind == "forget" and (ranker := next((part for part in parts if part.is_ranker), None)):
            raise UserError(f"'{ranker.name}' is a ranker, and `oglbench forget` ranks nothing. Leave it out.")
        if kind == "forget" and not is_uniform(parts[0].part):
            raise UserError(
                f"'{parts[0].name}' chooses its own architectures or changes the training, but here fixed ones train "
                "in turn, in the sampler's place. Put the add-ons on a uniform sampler; `oglbench list` names them."
            )
        settings = method_settings(experiment, parts)
        config = self._resolve(settings, kind, self._auto)
        config |= {part.section: resolve_section(part.section, part.part.Settings, settings) for part in parts}
        return config, settings.get(TUNING_TRIALS, 0)

    def _code(self, kind: Kind, parts: list[LoadedPart], config: Sections) -> dict[str, Any]:
        """The fields of a spec that say what is run."""
        name, stage = "+".join(part.name for part in parts), self._stages.of(config, kind)
        require_meaning(stage.space, stage.shape, parts, config)
        require_regularisers(stage.space, stage.shape, config["train"], kind)
        found, alters_network = fingerprints(kind, parts, config), False
        if parts and sources_of(stage.space, parts):
            own = ([part.locator, part.source, config[part.section]] for part in parts)
            key = digest([kind, stage.space.name, stage.space.source and [stage.space.source, stage.shape], *own])
            if key not in self._rehearsals:
                with ended_after(self.deadline):
                    self._rehearsals[key] = rehearse(
                        name, parts, config, stage.space, stage.shape, in_turns=kind == "forget"
                    )
            found["plug-ins"], alters_network = self._rehearsals[key]
            # A plug-in may make more of its files importable as it runs.
            parts = [load_part(part.locator) for part in parts]
        return {
            "method": name,
            "config": config,
            "defaults": later_defaults(config, parts),
            "locators": [part.locator for part in parts],
            "rankers": [part.name for part in parts if part.is_ranker],
            "sources": sources_of(stage.space, parts),
            "fingerprints": found,
            # The first release scored such a method without its changes.
            "first_sources": None if alters_network else first_sources(kind, stage.space, parts),
            "training": _training(kind, parts, config, found),
            "harness": LOADED_HARNESS,
        }


def _training(kind: Kind, parts: Sequence[LoadedPart], config: Sections, found: Mapping[str, str]) -> str | None:
    if kind != "rank" or parts[0].is_ranker:
        return None
    has_plug_in = any(part.source and not only_picks(part.part) for part in parts)
    return digest([training_fingerprint(parts, config), has_plug_in and found["plug-ins"]])


def check_settings(experiment: Experiment) -> None:
    """Keys and values are checked in every section, also in those that no run of this command reads."""
    methods = [[load_part(name) for name in method.split("+")] for method in experiment.methods]
    used = [part for parts in methods for part in parts]
    for part in used:
        if part.section in SECTIONS:
            raise UserError(f"The plug-in '{part.name}' cannot own the settings '{part.section}.*'. Set its `section`.")
    known = [*reversed([load_part(name) for name in BUILT_IN]), *used]
    _check_layer(experiment.settings, known)
    space, forget = (resolve_section(name, SECTIONS[name], experiment.settings) for name in (SPACE, "forget"))
    with_sequence(forget, load_space(space["name"]), has_own_overlaps="forget.overlaps" in experiment.settings)
    for parts, values in checked_tables(experiment, methods):
        _check_layer(layered(experiment.settings, values), [*parts, *known])


def _check_layer(settings: Mapping[str, Any], parts: Sequence[LoadedPart]) -> None:
    sections = {part.section: part.part.Settings for part in parts} | SECTIONS
    require_known(settings, sections)
    for section in {key.partition(".")[0] for key in settings}:
        resolve_section(section, sections[section], settings)
