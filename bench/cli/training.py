"""`oglbench run`, `forget` and `truth`."""

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bench.cli.options import AsJson, trains

if TYPE_CHECKING:
    from bench.experiments.experiment import Experiment
    from bench.running.options import Options
    from bench.runs.record import Record
    from bench.runs.spec import Kind

Within = Annotated[
    float | None,
    typer.Option(
        metavar="MARGIN",
        help="Add seeds until each difference from its baseline has this margin, in tau or in points of forgetting.",
    ),
]
MaxSeeds = Annotated[int | None, typer.Option(help="The most seeds that --within gives a method.", show_default="30")]


@trains
def run(
    experiment: "Experiment",
    options: "Options",
    *,
    within: Within = None,
    max_seeds: MaxSeeds = None,
    as_json: AsJson = False,
) -> None:
    """Train a supernet for each method and seed, and print the leaderboard."""
    _compare(experiment, options, "rank", within, max_seeds, as_json)


@trains
def forget(
    experiment: "Experiment",
    options: "Options",
    *,
    within: Within = None,
    max_seeds: MaxSeeds = None,
    as_json: AsJson = False,
) -> None:
    """Train architectures in turn, and measure how much of each is forgotten."""
    _compare(experiment, options, "forget", within, max_seeds, as_json)


@trains
def truth(experiment: "Experiment", options: "Options", *, as_json: AsJson = False) -> None:
    """Train architectures alone (seeds 0,1,2 by default): a ground-truth table for your own images."""
    from bench.commands import train_truth

    results, table = train_truth(experiment, options)
    message = f"{table.message}\n" if table else "The table is saved when all its runs are finished.\n"
    conclude(results, options, as_json, lambda: message, table=table and str(table.file))


def conclude(
    results: Sequence["Record"], options: "Options", as_json: bool, write: Callable[[], str], **fields: Any
) -> None:
    """Write and print the command's document. Exit with 1 if a run failed or was stopped by an error."""
    text = write() if any(result.status != "unfinished" for result in results) else ""
    if as_json:
        typer.echo(
            json.dumps({"out": str(options.out), **fields, "runs": [result.document() for result in results]}, indent=1)
        )
    else:
        typer.echo(text, nl=False)
    if unfinished := sum(result.status == "unfinished" for result in results):
        typer.echo(f"{unfinished} of {len(results)} runs are unfinished. The same command continues them.", err=True)
    typer.echo(f"The runs are in {options.out}", err=True)
    if any(result.error for result in results):
        raise typer.Exit(1)


def _compare(
    experiment: "Experiment",
    options: "Options",
    kind: "Kind",
    within: float | None,
    max_seeds: int | None,
    as_json: bool,
) -> None:
    from bench.commands import run_experiment
    from bench.reports.effects import effects_document
    from bench.reports.publish import report_document, summarise

    results, verdicts = run_experiment(experiment, options, kind, within, max_seeds)
    fields = {"within": verdicts} if verdicts else {}
    out = options.out
    # Trials on the tuning fifth never enter a leaderboard.
    are_trials = all(result.config.get("evaluation", {}).get("split") == "tuning" for result in results)
    document = effects_document if are_trials else report_document
    conclude(results, options, as_json, lambda: summarise(document([out]), out, remember=True), **fields)
