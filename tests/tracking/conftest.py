import shutil

import pytest
from mlflow import MlflowClient

from bench.tracking.database import create_database, database_uri


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "mlflow.db"
    create_database(path)
    return path


@pytest.fixture
def out(tmp_path, empty_database, monkeypatch):
    """An output folder with a database, which takes seconds to create and so is copied."""
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    folder = tmp_path / "it's 100%41 out"
    folder.mkdir()
    shutil.copy(empty_database, folder)
    return folder


@pytest.fixture
def client(out):
    return MlflowClient(database_uri(out / "mlflow.db"))
