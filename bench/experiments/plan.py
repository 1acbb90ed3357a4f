"""From an experiment to its runs. Every mistake that can be seen before training is refused here."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.data.images import Images, describe, load_images
from bench.data.table import Table, find_table
from bench.experiments.experiment import TUNING_TRIALS, Experiment, layered
from bench.experiments.listed import read_listed, require_scorable
from bench.experiments.overrides import checked_tables, method_settings
from bench.experiments.rehearsal import ended_after, rehearse
from bench.experiments.settings import later_defaults, require_known, resolve_section
from bench.files import digest
from bench.jobs.fingerprints import LOADED_HARNESS, fingerprints, first_sources, harness_digest
from bench.jobs.ranking import scored_architectures
from bench.jobs.settings import SECTIONS, Config
from bench.runs.settings import Sections
from bench.runs.spec import Kind, RunSpec, protocol_of
from bench.runs.stored import StoredRuns
from bench.space.architecture import ALL, Architecture, to_string
from bench.space.subsets import shuffled
from bench.training.hardware import native_precision, precision_warning, resolve_device
from methods.errors import UserError
from methods.registry import BUILT_IN, LoadedPart, is_uniform, load_method, load_part

MAX_RUNS = 10_000
TRUTH_CHUNK = 25
"""Architectures in one `truth` run: enough to pay for starting it, few enough to spread over workers."""
_READS: dict[Kind, tuple[str, ...]] = {
    "rank": ("data", "network", "train", "evaluation", "monitor"),
    "forget": ("data", "network", "train", "evaluation", "forget"),
    "truth": ("data", "network", "train", "truth"),
}


@dataclass(frozen=True)
class _Data:
    images: Images
    table: Table | None


class Planner:
    """Reads each set of images once, however many experiments it plans. `out` may hold runs that go on."""

    def __init__(self, device: str = "auto", out: Path | None = None, deadline: float = math.inf) -> None:
        if harness_digest() != LOADED_HARNESS:
            raise UserError("The files of ogl-bench have changed since Python loaded them. Start Python again.")
        self.device, self.deadline = resolve_device(device), deadline
        self.stored = None if out is None else StoredRuns(out)
        self.notes: list[str] = []
        """What the user should be told of the plans."""
        self._auto: str | None = None
        self._warned: set[str] = set()
        self._data: dict[tuple[Any, ...], _Data] = {}
        self._listed: dict[str, list[Architecture]] = {}
        self._rehearsals: dict[str, str] = {}

    def plan(self, experiment: Experiment, kind: Kind = "rank") -> list[RunSpec]:
        """Ordered by seed, so that an experiment which is cut short still has pairs to compare."""
        if (count := len(experiment.methods) * len(experiment.seeds)) > MAX_RUNS:
            raise UserError(f"This makes {count:,} runs, and the limit is {MAX_RUNS:,}. Split the experiment.")
        with ended_after(self.deadline):
            methods = [] if kind == "truth" else [load_method(method) for method in experiment.methods]
            check_settings(experiment)
        self.settle_precision([experiment], kind)
        shared = self._resolve(experiment.settings, kind, self._auto)
        variants = [self._variant(experiment, parts, kind) for parts in methods]
        data = self._load(shared["data"], kind)
        if kind == "rank" and (listed := self._listed.get(shared["evaluation"]["architectures"])):
            require_scorable(listed, shared["evaluation"]["split"], data.images.name, data.table)
            variants = [variant | {"architectures": list(map(to_string, listed))} for variant in variants]
        elif kind == "rank":
            scored_architectures(Config.model_validate(shared).evaluation, data.images.name, data.table)
        if kind == "truth":
            count = resolve_section("truth", SECTIONS["truth"], experiment.settings)["architectures"]
            cells = [to_string(cell) for cell in shuffled(ALL)[:count]]
            alone = self._code(kind, [], shared) | {"method": "alone"}
            variants = [alone | {"architectures": cells[at : at + TRUTH_CHUNK]} for at in range(0, count, TRUTH_CHUNK)]
        for variant in variants:
            self._warn_of_precision(variant["config"]["train"]["precision"])
        table = data.table
        common: dict[str, Any] = {
            "kind": kind,
            "experiment": experiment.name,
            "device": self.device,
            "protocol": self._protocol(kind, shared),
            "data": {"name": data.images.name, "digest": data.images.digest},
            "table": table and {"name": table.name, "digest": table.digest, "is_nas_bench_201": table.is_nas_bench_201},
        }
        specs = (RunSpec(seed=seed, **common, **variant) for seed in experiment.seeds for variant in variants)
        return list({spec.id: spec for spec in map(self.continued, specs)}.values())

    def bare_sampler(self, spec: RunSpec) -> RunSpec:
        """The same run without its add-ons, so that the two are a pair even where the method has overrides."""
        sampler, *add_ons = map(load_part, spec.locators)
        if not add_ons:
            return spec
        dropped = {add_on.section for add_on in add_ons}
        config = {section: values for section, values in spec.config.items() if section not in dropped}
        return self.continued(replace(spec, **self._code(spec.kind, [sampler], config), tuning_trials=0))

    def varied(self, spec: RunSpec, config: Sections, seed: int) -> RunSpec:
        """With other values of the same settings. No plug-in is run, so any thread may ask for it."""
        found = fingerprints(spec.kind, [load_part(locator) for locator in spec.locators], config)
        return self.continued(replace(spec, config=config, seed=seed, fingerprints=spec.fingerprints | found))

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
        return protocol_of(kind, shared, later_defaults(shared, []), self.device)

    def _resolve(self, settings: Mapping[str, Any], kind: Kind, auto: str | None) -> Sections:
        sections = _READS[kind] if self.device == "cpu" else (*_READS[kind], "gpu")
        config = {section: resolve_section(section, SECTIONS[section], settings) for section in sections}
        if config["train"]["precision"] == "auto":
            config["train"]["precision"] = auto or self._native_precision()
        if isinstance(given := config.get("evaluation", {}).get("architectures"), str) and given != "all":
            # The list is known by its content, wherever its file lies.
            listed = read_listed(Path(given).expanduser())
            config["evaluation"]["architectures"] = name = f"{len(listed)} listed, {digest(listed)[:8]}"
            self._listed[name] = listed
        if truth := config.pop("truth", None):
            # The count is no part of a run, so that a table can grow without training its first rows again.
            config["train"] |= {name: truth[name] for name in ("steps", "lr") if truth[name] is not None}
        return config

    def _variant(self, experiment: Experiment, parts: list[LoadedPart], kind: Kind) -> dict[str, Any]:
        if kind == "forget" and not is_uniform(parts[0].part):
            raise UserError(
                f"'{parts[0].name}' chooses its own architectures or changes the training, but here fixed ones train "
                "in turn, in the sampler's place. Put the add-ons on a uniform sampler; `oglbench list` names them."
            )
        settings = method_settings(experiment, parts)
        config = self._resolve(settings, kind, self._auto)
        config |= {part.section: resolve_section(part.section, part.part.Settings, settings) for part in parts}
        return self._code(kind, parts, config) | {"tuning_trials": settings.get(TUNING_TRIALS, 0)}

    def _code(self, kind: Kind, parts: list[LoadedPart], config: Sections) -> dict[str, Any]:
        """The fields of a spec that say what is run."""
        name, found = "+".join(part.name for part in parts), fingerprints(kind, parts, config)
        if any(part.source for part in parts):
            key = digest([kind, *([part.locator, part.source, config[part.section]] for part in parts)])
            if key not in self._rehearsals:
                with ended_after(self.deadline):
                    self._rehearsals[key] = rehearse(name, parts, config, in_turns=kind == "forget")
            found["plug-ins"] = self._rehearsals[key]
            # A plug-in may make more of its files importable as it runs.
            parts = [load_part(part.locator) for part in parts]
        return {
            "method": name,
            "config": config,
            "defaults": later_defaults(config, parts),
            "locators": [part.locator for part in parts],
            "sources": {part.name: part.source for part in parts if part.source},
            "fingerprints": found,
            "first_sources": first_sources(kind, parts),
            "harness": LOADED_HARNESS,
        }

    def _load(self, data: dict[str, Any], kind: Kind) -> _Data:
        key = (data["name"], data["size"], data["table"] if kind == "rank" else "none")
        if key not in self._data:
            images = load_images(data["name"], data["size"])
            self._data[key] = _Data(images, find_table(images, key[2]))
            if (read := describe(images)) and read not in self.notes:
                self.notes.append(read)
        return self._data[key]


def check_settings(experiment: Experiment) -> None:
    """Keys and values are checked in every section, also in those that no run of this command reads."""
    methods = [[load_part(name) for name in method.split("+")] for method in experiment.methods]
    used = [part for parts in methods for part in parts]
    for part in used:
        if part.section in SECTIONS:
            raise UserError(f"The plug-in '{part.name}' cannot own the settings '{part.section}.*'. Set its `section`.")
    known = [*reversed([load_part(name) for name in BUILT_IN]), *used]
    _check_layer(experiment.settings, known)
    for parts, values in checked_tables(experiment, methods):
        _check_layer(layered(experiment.settings, values), [*parts, *known])


def _check_layer(settings: Mapping[str, Any], parts: Sequence[LoadedPart]) -> None:
    sections = {part.section: part.part.Settings for part in parts} | SECTIONS
    require_known(settings, sections)
    for section in {key.partition(".")[0] for key in settings}:
        resolve_section(section, sections[section], settings)
