"""The commands that train, as both the command line and the Python API do them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.data.images import load_images
from bench.data.trained import SavedTable, TrainedTable
from bench.experiments.experiment import Experiment, load_experiment
from bench.jobs.settings import Config
from bench.reports.published import notes_before_training
from bench.running.options import Options
from bench.running.runner import Runner
from bench.runs import folder as files
from bench.runs.record import Record
from bench.runs.spec import Kind
from bench.spaces.registry import load_space
from bench.spaces.space import Architecture
from bench.studies.stopping import goal_of
from bench.studies.within import Verdict, run_within
from bench.training.trainer import shape_of

TRUTH_SEEDS = (0, 1, 2)


def prepare(
    command: str,
    experiment: str | Path,
    methods: str | Sequence[str] | None = None,
    seeds: str | Iterable[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> tuple[Experiment, Options]:
    """The experiment with the caller's changes, and the options. The default `out` lies in `runs/`."""
    if command == "truth" and seeds is None:
        seeds = TRUTH_SEEDS
    loaded = load_experiment(experiment).updated(methods, seeds, settings)
    default_out = Path("runs") / (loaded.name if command == "run" else f"{loaded.name}-{command}")
    return loaded, Options(default_out if out is None else Path(out).expanduser(), **options)


def run_experiment(
    experiment: Experiment, options: Options, kind: Kind, within: float | None = None, max_seeds: int | None = None
) -> tuple[list[Record], dict[str, Verdict]]:
    """The runs, and with `within` how each method's difference from its baseline ended."""
    if goal := goal_of(within, max_seeds):
        return run_within(experiment, options, kind, goal)
    runner = Runner(options)
    specs = runner.planner.plan(experiment, kind)
    runner.planner.notes += notes_before_training(experiment.bundled, specs)
    with runner:
        return runner.run(specs), {}


def train_truth(experiment: Experiment, options: Options) -> tuple[list[Record], SavedTable | None]:
    """The runs, and the table once the runs of all shards are finished."""
    runner = Runner(options)
    specs = runner.planner.plan(experiment, "truth")
    with runner:
        results = runner.run(specs)
    config = Config.model_validate(specs[0].config)
    space = load_space(config.space.name)
    rows: dict[Architecture, dict[int, tuple[float, float]]] = {}
    for spec in specs:
        if (record := files.finished_record(runner.folder(spec))) is None:
            return results, None
        for cell, (valid, test) in (record.rows or {}).items():
            rows.setdefault(space.parse(cell), {})[spec.seed] = round(valid, 3), round(test, 3)
    images = load_images(config.data.name, config.data.size)
    settings = {"size": config.data.size} | {name: specs[0].config[name] for name in ("network", "train")}
    return results, TrainedTable(space, shape_of(config.network, images), images, settings, rows).save(options.out)
