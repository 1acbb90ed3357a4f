"""`oglbench report` and `oglbench score`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.catalogue import Encoding, SpaceName
from bench.cli.options import AsJson
from bench.processes import preload


def report(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="DIR...", help="Run folders, or folders that hold them.")
    ] = None,
    *,
    format: Annotated[str, typer.Option(metavar="md|csv|latex|html|bib", help="The format of the document.")] = "md",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save the document and its figures here.")
    ] = None,
    published: Annotated[bool | None, typer.Option("--published", help="Put the published runs beside these.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="METHOD", help="Compare every row with this one, not with its bare sampler.")
    ] = None,
    rows: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Show only these rows, in this order.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The columns, as in seeds,tau,tau_vs_baseline,pick.")
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Another name for a row or a column. Repeatable.")
    ] = None,
    spread: Annotated[
        str | None,
        typer.Option(metavar="interval|sd|none", help="What follows the ± of a mean.", show_default="interval"),
    ] = None,
    bold: Annotated[bool | None, typer.Option(help="The best value of a column in bold.", show_default="bold")] = None,
    caption: Annotated[str | None, typer.Option(metavar="TEXT", help="The caption of the first table.")] = None,
    choices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file with these choices, for one table or several.")
    ] = None,
    effects: Annotated[
        bool, typer.Option("--effects", help="Report an ablation's effects in place of the leaderboard.")
    ] = False,
    short: Annotated[
        bool | None,
        typer.Option(
            "--short/--full", help="Print a short table, or the document.", show_default="short in a terminal"
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the leaderboard of finished runs, with intervals, differences and reference rows."""
    preload("bench.reports.publish")
    from bench.reports.choices import parse_renames, read_choices
    from bench.reports.effects import effects_document
    from bench.reports.formats import find_format
    from bench.reports.publish import publish, report_document, summarise

    find_format(format)
    chosen = read_choices(
        choices,
        published=published,
        baseline=baseline,
        rows=",".join(rows) if rows else None,
        columns=",".join(columns) if columns else None,
        rename=parse_renames(rename or []),
        spread=spread,
        bold=bold,
        caption=caption,
    )
    folders = folders or []
    document = effects_document(folders, choices=chosen) if effects else report_document(folders, format, chosen)
    if short is None:
        # Whoever asks for another format and saves nothing wants to see it.
        short = sys.stdout.isatty() and (out is not None or format == "md")
    if as_json:
        if out is not None:
            publish(document, out, format)
        typer.echo(document.data.to_json(orient="records", indent=1, double_precision=15))
    elif short:
        typer.echo(summarise(document, out, format), nl=False)
    else:
        text = publish(document, out, format)
        # Markdown is read in the terminal. The others are files for other programs, which expect UTF-8.
        typer.echo(text if format == "md" else text.encode(), nl=False)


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
    only: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measure only these architectures, one on each line.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure anyone's predictions against the ground truth, beside the reference rows."""
    preload("bench.reports.predictions")
    from bench.reports.formats import markdown
    from bench.reports.prediction_files import Reading
    from bench.reports.predictions import assess
    from bench.spaces.registry import load_space

    reading = Reading(dataset, encoding, arch_column, score_column, missing_last, load_space(space))
    assessment = assess(file, reading, table, only)
    if as_json:
        typer.echo(json.dumps(assessment.summary(), indent=1, allow_nan=False))
    else:
        typer.echo(markdown.render(assessment.document()), nl=False)
