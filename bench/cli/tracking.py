"""`oglbench mirror`."""

from pathlib import Path
from typing import Annotated

import typer

from bench.cli.options import AsJson


def mirror(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders, or folders that hold them.")],
    as_json: AsJson = False,
) -> None:
    """Copy runs to MLflow without duplicates: to MLFLOW_TRACKING_URI, or else to mlflow.db beside them."""
    from bench.tracking import mirror as mirroring

    runs = mirroring.mirror(*folders)
    if as_json:
        typer.echo(runs.to_json(orient="records", indent=1))
        return
    for store, count in runs.groupby("store")["id"].nunique().items():
        typer.echo(f"MLflow at {store} holds {'the run' if count == 1 else f'all {count} runs'}.")
