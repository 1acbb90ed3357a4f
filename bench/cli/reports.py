"""`oglbench report` and `oglbench score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.catalogue import Encoding, SpaceName
from bench.cli.options import AsJson


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders, or folders that hold them.")],
    format: Annotated[str, typer.Option(metavar="md|csv|latex|html", help="The format of the document.")] = "md",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save the document and its figures here.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="METHOD", help="Compare every row with this one, not with its bare sampler.")
    ] = None,
    effects: Annotated[
        bool, typer.Option("--effects", help="Report an ablation's effects in place of the leaderboard.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the leaderboard of finished runs, with intervals, differences and reference rows."""
    from bench.reports.effects import effects_document
    from bench.reports.publish import publish, report_document

    if effects and baseline:
        raise typer.BadParameter("effects are always compared with the bare sampler. Leave out --baseline.")
    document = effects_document(folders) if effects else report_document(folders, format, baseline)
    if not as_json:
        text = publish(document, out, format)
        # Markdown is read in the terminal. The others are files for other programs, which expect UTF-8.
        typer.echo(text if format == "md" else text.encode(), nl=False)
        return
    if out is not None:
        publish(document, out, format)
    typer.echo(document.data.to_json(orient="records", indent=1, double_precision=15))


def score(
    file: Annotated[
        Path, typer.Argument(help="Cells and their scores as CSV, JSON, Parquet, .npy or .npz; higher is better.")
    ],
    dataset: Annotated[str, typer.Option(help="cifar10, cifar100, imagenet16, digits or your own images.")] = "cifar10",
    table: Annotated[str, typer.Option(help="A table file, or auto for the data set's own.")] = "auto",
    space: SpaceName = "nb201",
    encoding: Encoding = None,
    arch_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of the cells.", show_default="arch")
    ] = None,
    score_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column, or JSON key, of the scores.", show_default="score")
    ] = None,
    missing_last: Annotated[
        bool, typer.Option("--missing-last", help="Rank cells whose score is blank or NaN last, and do not stop.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure anyone's predictions against the ground truth, beside the reference rows."""
    from bench.reports.formats import markdown
    from bench.reports.prediction_files import Reading
    from bench.reports.predictions import assess
    from bench.spaces.registry import load_space

    reading = Reading(dataset, encoding, arch_column, score_column, missing_last, load_space(space))
    assessment = assess(file, reading, table)
    if as_json:
        typer.echo(json.dumps(assessment.summary(), indent=1, allow_nan=False))
    else:
        typer.echo(markdown.render(assessment.document()), nl=False)
