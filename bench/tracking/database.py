"""The SQLite file: created whole, and kept usable when its folder moves."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient
from sqlalchemy import URL

from bench.files import atomic_file


def database_uri(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def create_database(path: Path) -> None:
    """Elsewhere first: MLflow builds it in dozens of migrations, and cannot open one that was killed among them."""
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch) / "new.db"
        # MLflow keeps its connections for as long as the process lives, and Windows cannot delete an open file.
        MlflowClient(database_uri(new))._tracking_client.store.engine.dispose()
        # SQLite would replay a deleted database's journal into this one.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        with atomic_file(path) as file:
            file.write(new.read_bytes())


def move_artifacts(path: Path, experiment_id: str, old: str, new: str) -> None:
    """MLflow stores absolute locations, and has no call that changes them."""
    with closing(sqlite3.connect(path, timeout=20)) as connection, connection:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            change = f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE experiment_id = ?"
            connection.execute(change, (old, new, int(experiment_id)))
