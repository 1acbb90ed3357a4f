"""The commands that train, as both the command line and the Python API do them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.data.images import identify_images
from bench.data.table import save_trained_table, trained_table_path
from bench.experiments import folder as files
from bench.experiments.experiment import Experiment, load_experiment
from bench.experiments.spec import Kind
from bench.running.options import Options
from bench.running.runner import Result, Runner
from bench.space.architecture import Architecture, parse

TRUTH_SEEDS = (0, 1, 2)
TRUTH_FILE = "table.json"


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


def run_experiment(experiment: Experiment, options: Options, kind: Kind) -> list[Result]:
    runner = Runner(options)
    specs = runner.planner.plan(experiment, kind)
    with runner:
        return runner.run(specs)


def train_truth(experiment: Experiment, options: Options) -> tuple[list[Result], Path | None]:
    """The runs, and the table's file once the runs of all shards are finished."""
    runner = Runner(options)
    specs = runner.planner.plan(experiment, "truth")
    with runner:
        results = runner.run(specs)
    rows: dict[Architecture, dict[int, tuple[float, float]]] = {}
    for spec in specs:
        if (result := files.finished_result(runner.folder(spec))) is None:
            return results, None
        for cell, (valid, test) in result["rows"].items():
            rows.setdefault(parse(cell), {})[spec.seed] = round(valid, 3), round(test, 3)
    config = specs[0].config
    images = identify_images(config["data"]["name"])
    settings = {"size": config["data"]["size"], "network": config["network"], "train": config["train"]}
    for path in (options.out / TRUTH_FILE, trained_table_path(images)):
        save_trained_table(path, images, settings, rows)
    return results, options.out / TRUTH_FILE
