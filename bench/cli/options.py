"""The options that every command which trains has in common."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from bench.processes import preload
from methods.errors import UserError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; see `oglbench list`.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Save and stop then. The same command goes on.")
]
CheckpointSeconds = Annotated[float, typer.Option(help="Time between checkpoints.")]
Force = Annotated[bool, typer.Option("--force", help="Do the runs anew, even if they are finished.")]
Mlflow = Annotated[bool, typer.Option(help="Mirror the runs to MLflow.")]


def _shared(
    experiment: Annotated[str, typer.Argument(metavar="EXPERIMENT", help="A bundled name or a TOML file.")],
    *,
    methods: Annotated[
        str | None,
        typer.Option(metavar="A,B+C", help="Methods to run: a sampler, add-ons and rankers, joined by a plus."),
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1", help="Seeds to run.")] = None,
    assignments: Assignments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets the run folders.", show_default="runs/...")
    ] = None,
    device: Device = "auto",
    jobs: Annotated[int | None, typer.Option(help="Runs at a time.", show_default="as the cores or GPUs allow")] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do only this share of the runs; I from 0.")] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Do the runs on this Ray cluster: auto or HOST:PORT.")
    ] = None,
    gpus_per_run: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="The share of a GPU that a run takes.", show_default="1")
    ] = None,
    time_limit: TimeLimit = None,
    checkpoint_seconds: CheckpointSeconds = 30.0,
    force: Force = False,
    mlflow: Mlflow = True,
) -> None:
    """Only the signature is used."""


def trains(command: Callable[..., None]) -> Callable[..., None]:
    """Give the shared options to `command(experiment, options, *, its_own_options)`, already loaded and checked."""
    shared = inspect.signature(_shared).parameters
    first, *rest = shared.values()
    own = [each for each in inspect.signature(command).parameters.values() if each.kind is each.KEYWORD_ONLY]

    @functools.wraps(command)
    def with_shared_options(**given: Any) -> None:
        preload("bench.commands")
        from bench.commands import prepare
        from bench.experiments.experiment import parse_assignments

        common = {name: given.pop(name) for name in shared}
        settings = parse_assignments(common.pop("assignments") or [])
        try:
            command(*prepare(command.__name__, settings=settings, **common), **given)
        except SystemExit as stop:
            raise UserError(f"A plug-in called sys.exit({stop.code!r}). Have it raise an error instead.") from None

    parameters = [first, *own, *rest]
    vars(with_shared_options)["__signature__"] = inspect.Signature(parameters)
    with_shared_options.__annotations__ = {each.name: each.annotation for each in parameters}
    del with_shared_options.__wrapped__
    return with_shared_options
