"""From an experiment to its runs. Every mistake that can be seen before training is refused here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bench.data.images import Images, load_images
from bench.data.table import Table, find_table
from bench.experiments.experiment import TUNING_TRIALS, Experiment, layered
from bench.experiments.rehearsal import rehearse
from bench.experiments.settings import SECTIONS, Config, require_known, resolve_section
from bench.experiments.spec import Kind, RunSpec, identifying
from bench.files import digest
from bench.jobs.ranking import scored_architectures
from bench.space.architecture import ALL, to_string
from bench.space.subsets import shuffled
from bench.training.hardware import native_precision, resolve_device
from methods.errors import UserError, suggest
from methods.registry import BUILT_IN, LoadedPart, known_parts, load_method, load_part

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
    """Reads each set of images once, however many experiments it plans."""

    def __init__(self, device: str = "auto") -> None:
        self.device = resolve_device(device)
        self._data: dict[tuple[Any, ...], _Data] = {}
        self._rehearsed: set[tuple[str, Kind]] = set()

    def plan(self, experiment: Experiment, kind: Kind = "rank") -> list[RunSpec]:
        """Ordered by seed, so that an experiment which is cut short still has pairs to compare."""
        if (count := len(experiment.methods) * len(experiment.seeds)) > MAX_RUNS:
            raise UserError(f"This makes {count:,} runs, and the limit is {MAX_RUNS:,}. Split the experiment.")
        methods = [] if kind == "truth" else [load_method(method) for method in experiment.methods]
        check_settings(experiment)
        shared = self._resolve(experiment.settings, kind)
        variants = [self._variant(experiment, parts, kind) for parts in methods]
        data = self._load(shared["data"], kind)
        if kind == "rank":
            scored_architectures(Config.model_validate(shared).evaluation, data.images.name, data.table)
        if kind == "truth":
            # The count is no part of a run, so that a table can grow without training its first rows again.
            truth = shared.pop("truth")
            cells = [to_string(cell) for cell in shuffled(ALL)[: truth.pop("architectures")]]
            shared["train"] |= {name: value for name, value in truth.items() if value is not None}
            chunks = [cells[start : start + TRUTH_CHUNK] for start in range(0, len(cells), TRUTH_CHUNK)]
            variants = [{"method": "alone", "config": shared, "architectures": chunk} for chunk in chunks]
        table = data.table
        measured = {section: values for section, values in identifying(shared).items() if section != "monitor"}
        common: dict[str, Any] = {
            "kind": kind,
            "experiment": experiment.name,
            "device": self.device,
            "protocol": digest([kind, measured, self.device.partition(":")[0]]),
            "data": {"name": data.images.name, "digest": data.images.digest},
            "table": table and {"name": table.name, "digest": table.digest, "is_nas_bench_201": table.is_nas_bench_201},
        }
        specs = (RunSpec(seed=seed, **common, **variant) for seed in experiment.seeds for variant in variants)
        return list({spec.id: spec for spec in specs}.values())

    def _resolve(self, settings: Mapping[str, Any], kind: Kind) -> dict[str, dict[str, Any]]:
        sections = _READS[kind] if self.device == "cpu" else (*_READS[kind], "gpu")
        config = {section: resolve_section(section, SECTIONS[section], settings) for section in sections}
        if config["train"]["precision"] == "auto":
            config["train"]["precision"] = native_precision(self.device)
        return config

    def _variant(self, experiment: Experiment, parts: list[LoadedPart], kind: Kind) -> dict[str, Any]:
        name = "+".join(part.name for part in parts)
        if kind == "forget" and not getattr(parts[0].part, "uniform", False):
            raise UserError(
                f"'{name}' chooses its own architectures, but here fixed ones train in turn. "
                "Put the add-ons on a uniform sampler; `oglbench list` names them."
            )
        settings = method_settings(experiment, parts)
        config = self._resolve(settings, kind)
        config |= {part.section: resolve_section(part.section, part.part.Settings, settings) for part in parts}
        sources = {part.name: part.source for part in parts if part.source}
        if sources and (name, kind) not in self._rehearsed:
            rehearse(name, parts, config, in_turns=kind == "forget")
            self._rehearsed.add((name, kind))
        return {
            "method": name,
            "config": config,
            "locators": [part.locator for part in parts],
            "sources": sources,
            "tuning_trials": settings.get(TUNING_TRIALS, 0),
        }

    def _load(self, data: dict[str, Any], kind: Kind) -> _Data:
        key = (data["name"], data["size"], data["table"] if kind == "rank" else "none")
        if key not in self._data:
            images = load_images(data["name"], data["size"])
            self._data[key] = _Data(images, find_table(images, key[2]))
        return self._data[key]


def method_settings(experiment: Experiment, parts: list[LoadedPart]) -> dict[str, Any]:
    """The shared settings, then each part's overrides, then the whole method's."""
    overrides = {name.lower(): values for name, values in experiment.overrides.items()}
    whole = overrides.get("+".join(part.name for part in parts).lower(), {})
    settings = dict(experiment.settings)
    for values in (overrides.get(part.name.lower(), {}) for part in parts):
        # What was tuned for a bare sampler is not handed on to the methods that build on it.
        if TUNING_TRIALS not in values:
            settings = layered(settings, values)
    return layered(settings, whole)


def check_settings(experiment: Experiment) -> None:
    """Keys and values are checked in every section, also in those that no run of this command reads."""
    used = [load_part(name) for method in experiment.methods for name in method.split("+")]
    for part in used:
        if part.section in SECTIONS:
            raise UserError(f"The plug-in '{part.name}' cannot own the settings '{part.section}.*'. Set its `section`.")
    parts = {part.section: part.part.Settings for part in [*reversed([load_part(name) for name in BUILT_IN]), *used]}
    layers = [experiment.settings]
    for name, values in experiment.overrides.items():
        for part_name in name.lower().split("+"):
            if ":" not in part_name and part_name not in known_parts():
                raise UserError(f"The overrides name no method '{part_name}'. {suggest(part_name, known_parts())}")
        trials = values.get(TUNING_TRIALS, 0)
        if type(trials) is not int or trials < 0:
            raise UserError(f"{TUNING_TRIALS} = {trials!r} is not valid for '{name}'. Give a whole number.")
        if shared := [key for key in values if key.partition(".")[0] in SECTIONS.keys() - {"train"}]:
            raise UserError(
                f"'{shared[0]}' must be the same for every method. Move it out of the overrides of '{name}'."
            )
        own = {key: value for key, value in values.items() if key != TUNING_TRIALS}
        if ":" not in name or any(part.name.lower() in name.lower() for part in used if part.source):
            layers.append(layered(experiment.settings, own))
    sections = SECTIONS | parts
    for settings in layers:
        require_known(settings, sections)
        for section in {key.partition(".")[0] for key in settings}:
            resolve_section(section, sections[section], settings)
