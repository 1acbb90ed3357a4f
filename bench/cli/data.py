"""`oglbench data`: fetch, import and inspect images and ground truth."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bench.cli.options import AsJson

if TYPE_CHECKING:
    from bench.data.inventory import Holding

app = typer.Typer(help="Fetch, import and inspect images and ground truth.", no_args_is_help=True)


@app.command()
def fetch(
    items: Annotated[
        list[str] | None,
        typer.Argument(
            help="Any of cifar10, cifar100, imagenet16, table (of NAS-Bench-201) and macro.",
            show_default="cifar10 table",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download and check data now, as for a machine that will have no network."""
    from bench.data import inventory

    _show(inventory.fetch(items or ["cifar10", inventory.TABLE]), as_json)


@app.command("import")
def import_(
    source: Annotated[Path, typer.Argument(help="The NAS-Bench-201 .pth, or the NATS-tss 'simple' .tar or folder.")],
    ignore_memory: Annotated[
        bool, typer.Option("--ignore-memory", help="Read a .pth even if free memory looks too small.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Convert an official benchmark file into the table that runs and queries use from then on."""
    from bench.data.inventory import architecture_count
    from bench.spaces.registry import load_space

    space: Any = load_space()
    table, path = space.import_table(source.expanduser(), ignore_memory=ignore_memory)
    if (count := architecture_count(table)) < space.count:
        typer.echo(
            f"Warning: only {count:,} of {space.count:,} architectures were found, and runs now rank against these "
            f"alone. Import the whole file, or delete {path} to return to the downloaded table.",
            err=True,
        )
    summary = {"name": table.name, "digest": table.digest, "architectures": count, "path": str(path)}
    typer.echo(json.dumps(summary) if as_json else f"Saved {table.name} as {path}")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Check what the data folder holds. Nothing is downloaded."""
    from bench.data import inventory

    _show(inventory.status(), as_json)


def _show(holdings: "dict[str, Holding]", as_json: bool) -> None:
    from bench.fetching.folder import data_folder

    if as_json:
        items = {item: asdict(holding) for item, holding in holdings.items()}
        typer.echo(json.dumps({"folder": str(data_folder()), "items": items}))
        return
    typer.echo(f"Data folder: {data_folder()} (OGLBENCH_DATA names another)")
    for item, holding in holdings.items():
        typer.echo(f"  {item:<12}{holding.state:<9}{holding.detail}")
