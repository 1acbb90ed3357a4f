"""`oglbench ablate` and `oglbench tune`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from bench.cli.options import AsJson, trains
from bench.cli.training import conclude

if TYPE_CHECKING:
    from bench.experiments.experiment import Experiment
    from bench.running.options import Options


@trains
def ablate(
    experiment: "Experiment",
    options: "Options",
    *,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="A setting and its values, in place of the file's. Repeatable."),
    ] = None,
    design: Annotated[
        str | None,
        typer.Option(
            metavar="grid|each", help="Every combination, or one factor at a time.", show_default="the file's, or grid"
        ),
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(
            metavar="ranking|forgetting",
            help="Runs as those of `run`, or of `forget`.",
            show_default="the file's, or ranking",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Vary settings on paired seeds, and print their effects beside the bare sampler."""
    from bench.studies.variants import parse_vary, read_variants

    variants = read_variants(experiment.ablation, parse_vary(vary or []), design, measure)

    # Only now, so that a grid which is too large is refused without waiting for torch.
    from bench.studies.ablation import run_ablation

    done = run_ablation(experiment, options, variants)
    records = json.loads(done.effects.to_json(orient="records", double_precision=15))
    conclude(done.results, options, as_json, lambda: done.summary, effects=records)


@trains
def tune(
    experiment: "Experiment",
    options: "Options",
    *,
    trials: Annotated[int, typer.Option(metavar="N", help="The budget of each method, failed trials included.")],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Leave this setting at the experiment's value. Repeatable.")
    ] = None,
    prune: Annotated[bool, typer.Option(help="Stop a trial that ranks below the median after half its steps.")] = False,
    window: Annotated[int, typer.Option(help="Most trials of one method that run at a time.")] = 4,
    as_json: AsJson = False,
) -> None:
    """Search each method's settings with Optuna, and write the best as an experiment file."""
    from bench.studies.study import Budget
    from bench.studies.summary import tuning_summary
    from bench.studies.tuning import tune_experiment

    tuned = tune_experiment(experiment, options, Budget(trials, prune, window), keep or [])
    if as_json:
        document = {"out": str(options.out), "experiment": tuned.file and str(tuned.file), "trials": tuned.trials}
        typer.echo(json.dumps(document, indent=1))
    elif tuned.trials:
        typer.echo(tuning_summary(tuned.trials), nl=False)
    for error in tuned.errors:
        typer.echo(f"Error: {error}", err=True)
    if tuned.trials_left:
        typer.echo(f"Trials left: {tuned.trials_left}. The same command continues them.", err=True)
    if tuned.file:
        typer.echo(f"Confirm the best settings with: oglbench run {tuned.file}", err=True)
    if tuned.errors:
        raise typer.Exit(1)
