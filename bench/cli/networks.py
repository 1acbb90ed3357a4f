"""`oglbench retrain` and `oglbench export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.catalogue import Encoding
from bench.cli.options import AsJson, Assignments, CheckpointSeconds, Device, Force, Mlflow, TimeLimit
from bench.processes import preload

Target = Annotated[str, typer.Argument(metavar="ARCH|RUN_FOLDER", help="An architecture, or a run for its pick.")]


def retrain(
    target: Target,
    assignments: Assignments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets the run folder.", show_default="runs/retrain")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the first weights and the batches.")] = 0,
    encoding: Encoding = None,
    device: Device = "auto",
    time_limit: TimeLimit = None,
    checkpoint_seconds: CheckpointSeconds = 30.0,
    force: Force = False,
    mlflow: Mlflow = True,
    as_json: AsJson = False,
) -> None:
    """Train one architecture alone by its benchmark's recipe, and print its test accuracy."""
    preload("bench.networks.retraining")
    from bench.experiments.experiment import parse_assignments
    from bench.networks import retraining
    from bench.running.options import Options

    options = Options(
        out or retraining.OUT,
        device,
        time_limit=time_limit,
        checkpoint_seconds=checkpoint_seconds,
        force=force,
        mlflow=mlflow,
    )
    record, folder = retraining.retrain(target, parse_assignments(assignments or []), seed, encoding, options)
    accuracy, listed = record.metric("test_accuracy"), record.metric("table_test_accuracy")
    if as_json:
        about = {"architecture": record.selected, "status": record.status, "error": record.error, "folder": str(folder)}
        typer.echo(json.dumps({"test_accuracy": accuracy, "table_test_accuracy": listed, **record.metrics, **about}))
    elif accuracy is not None:
        beside = "" if listed is None else f" The table has {listed:.2f}%, by its own recipe."
        typer.echo(f"{record.selected}\nTest accuracy: {accuracy:.2f}%.{beside}\nSaved in {folder}")
    if not record.finished:
        typer.echo(f"The run is {record.status}. The same command goes on with it.", err=True)
    if record.error:
        raise typer.Exit(1)


def export(
    target: Target,
    out: Annotated[Path, typer.Option(metavar="FILE.pt2", help="The file to write.")],
    assignments: Assignments = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Save a network for torch.export.load, with a run's weights where it has them."""
    preload("bench.networks.exporting")
    from bench.experiments.experiment import parse_assignments
    from bench.networks import exporting

    about = exporting.export(target, out, parse_assignments(assignments or []), encoding=encoding)
    images = "{image_channels} x {height} x {width}".format(**about)
    text = (
        f"Saved {about['architecture']} as {out}.\n"
        f"It takes normalised images of {images}, and its weights are {about['weights']}."
    )
    typer.echo(json.dumps(about) if as_json else text)
