"""The `oglbench` command. Each command imports what it needs when it runs, which keeps `--help` quick."""

import io
import os
import sys
from typing import Annotated

import typer

import bench
from bench.cli import catalogue, data, networks, reports, studies, tracking, training
from methods.errors import UserError

app = typer.Typer(
    help="Benchmark and ablate weight-sharing architecture search.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.run,
    training.forget,
    studies.ablate,
    studies.tune,
    reports.report,
    reports.score,
    catalogue.query,
    training.truth,
    networks.retrain,
    networks.export,
    tracking.mirror,
):
    app.command()(command)
app.command("list")(catalogue.list_)
app.add_typer(data.app, name="data")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"oglbench {bench.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a command."""


def main() -> None:
    # A pipe on Windows lacks Greek letters, among others. Standard error already escapes what it cannot write.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Last, so that `module:Class` finds a plug-in in the working directory and no file there hides a library.
    sys.path.append(os.curdir)
    try:
        app(prog_name="oglbench")
    except UserError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except OSError as error:
        typer.echo(f"Error: {error}. Finished runs are kept: mend this, and run the command again.", err=True)
        sys.exit(1)
