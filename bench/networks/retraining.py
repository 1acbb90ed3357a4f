"""`oglbench retrain`: one architecture, trained alone by its benchmark's recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.experiments.experiment import Experiment
from bench.experiments.settings import require_known
from bench.jobs.settings import SECTIONS
from bench.networks.opening import find_target
from bench.running.options import Options
from bench.running.runner import Runner
from bench.runs.record import Record
from bench.spaces.registry import DEFAULT, load_space

OUT = Path("runs") / "retrain"
_RECIPE = {"epochs": 50, "batch_size": 256, "lr": 0.1, "final_lr": 0, "clip": 1e9, "threads": 2}
"""What NAS-Bench-201 and NAS-Bench-Macro share, and a user's space starts from. Neither clips its gradients."""
_READS = ("space", "data", "network", "train")


def retrain(
    target: object, settings: Mapping[str, Any] | None, seed: int, encoding: str | None, options: Options
) -> tuple[Record, Path]:
    """The record and its folder. A run folder gives its pick, its space and its images."""
    given = Experiment("").updated(settings=settings).settings
    require_known(
        given, {name: SECTIONS[name] for name in _READS}, "Here they begin with space, data, network or train."
    )
    run = find_target(target)
    inherited = (
        {}
        if run is None
        else {"space.name": run.space.name, "data.name": run.config.data.name, "data.table": run.config.data.table}
    )
    space = load_space(str((inherited | dict(given)).get("space.name", DEFAULT)))
    architecture = space.read(target if run is None else run.space.format(run.architecture), encoding)
    recipe = {f"train.{name}": value for name, value in (_RECIPE | dict(space.recipe)).items()}
    size = {"network.channels": space.shape.channels, "network.cells": space.shape.cells}
    experiment = Experiment("retrain", settings=recipe | size | inherited).updated(seeds=[seed], settings=given)
    runner = Runner(options)
    (spec,) = runner.planner.plan(experiment, "retrain", architecture)
    with runner:
        return runner.run([spec])[0], runner.folder(spec)
