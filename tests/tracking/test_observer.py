import json
import os
import socket
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from bench.cli import tracking
from bench.running.options import Options
from bench.running.runner import Runner
from bench.runs.lock import run_lock
from bench.tracking import courier, observer, writer
from bench.tracking.destination import Destination
from bench.tracking.entries import read_entry
from bench.tracking.mirror import mirror
from bench.tracking.observer import MlflowObserver
from bench.tracking.writer import Writer
from methods.errors import UserError
from tests.running.tiny import wait_until
from tests.tracking.folders import CURVES, make_spec, write_run, write_study, write_variant
from tests.tracking.stored import all_runs, curves_in_mlflow

pytestmark = pytest.mark.usefixtures("no_miniatures")


@pytest.fixture
def sent(monkeypatch):
    """The folders that observers send, with no writer behind them."""
    folders = []

    class Recorder:
        def __init__(self, *arguments):
            pass

        def send(self, folder, curves, urgent):
            folders.append(folder)

        def close(self):
            return []

    monkeypatch.setattr(observer, "Courier", Recorder)
    return folders


def observe(out, *ended):
    watching = MlflowObserver(Destination.of(out))
    for folder in ended:
        watching.ended(make_spec(), folder, {})
    watching.close()


def write(destination, *folders):
    """The writer's work, in this process."""
    reports = []
    writing = Writer(destination, reports.append)
    orders = ({"folder": str(each), "curves": [], "urgent": True} for each in folders)
    writing.listen(json.dumps(order).encode() + b"\n" for order in orders)
    writing.serve()
    return reports


def test_curves_arrive_while_the_run_trains(out, client, caplog):
    spec, watching = make_spec(), MlflowObserver(Destination(out))
    folder = write_run(out, spec, "unfinished", curves=[])
    with run_lock(folder):
        watching.progressed(spec, folder, {"curves": CURVES[:2]})
        wait_until(lambda: watching.courier.written or watching.courier.error)
    (run,) = all_runs(client)
    assert (run.info.status, curves_in_mlflow(client, run)) == ("RUNNING", sorted(CURVES[:2]))
    watching.ended(spec, write_run(out, spec), {})
    watching.close()
    (run,) = all_runs(client)
    assert (run.info.status, curves_in_mlflow(client, run)) == ("FINISHED", sorted(CURVES))
    assert not caplog.records


def test_only_what_is_new_is_sent(out, sent, monkeypatch):
    old, new = write_run(out, make_spec(0)), write_run(out, make_spec(1))
    write(Destination(out), old)
    observe(out, old, new, write_run(out, make_spec(kind="truth")))
    assert sent == [new]
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
        observe(out, old)
    (out / "mlflow.db").unlink()
    observe(out, old)
    assert sent == [new, old, old]


def test_a_run_whose_name_has_grown_is_sent_again_if_it_was_mirrored(out, sent):
    mirrored, _ = (write_variant(out, 1, seed) for seed in (0, 1))
    write(Destination(out), mirrored)
    watching = MlflowObserver(Destination.of(out))
    watching.ended(make_spec(), later := write_variant(out, 8), {})
    watching.close()
    assert sent == [later, mirrored]


def test_a_verdict_that_comes_after_the_trial_is_sent_at_the_end(out, sent):
    folder = write_run(out, status="unfinished")
    write_study(out, ["running"])
    write(Destination(out), folder)
    observe(out)
    assert sent == []
    write_study(out, ["pruned"])
    observe(out)
    assert sent == [folder]


def test_a_damaged_folder_does_not_hold_up_the_others(out, client):
    damaged, whole = write_run(out, make_spec(0)), write_run(out, make_spec(1))
    (damaged / "curves.csv").write_text("step,metric,value\n1,cut")
    first, second = write(Destination(out), damaged, whole)
    assert "curves.csv is damaged" in first["error"]
    assert [run.info.run_id for run in all_runs(client)] == [second["run"]]


def test_nothing_is_written_while_another_command_writes(out, client, monkeypatch):
    monkeypatch.setattr(writer, "LOCK_SECONDS", 0)
    with Destination(out).lock():
        (report,) = write(Destination(out), write_run(out))
    assert ("locked" in report["error"], all_runs(client)) == (True, [])


def test_without_mlflow_the_command_says_so_once(out, caplog, monkeypatch):
    monkeypatch.setattr(observer, "find_spec", lambda name: None)
    observe(out, write_run(out, make_spec(0)), write_run(out, make_spec(1)))
    (record,) = caplog.records
    assert "not installed" in record.message
    assert "oglbench mirror" in record.message


def test_a_dead_server_is_named_without_its_password(tmp_path, caplog, capfd, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://someone:hunter2@{address}")
        folder = write_run(tmp_path)
        observe(tmp_path, folder)
    (record,) = caplog.records
    assert f"http://{address} lacks 1 of the runs" in record.message
    assert "refused" in record.message
    assert f"`oglbench mirror {tmp_path}`" in record.message
    assert "hunter2" not in record.message + "".join(capfd.readouterr())
    assert not Destination.of(tmp_path).holds(read_entry(folder))


def test_a_server_that_hangs_is_asked_once_and_not_for_each_run(tmp_path, monkeypatch):
    for name, value in (writer.DEFAULTS | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(writer, "REQUEST_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        destination = Destination(tmp_path, f"http://127.0.0.1:{silent.getsockname()[1]}")
        (report,) = write(destination, *(write_run(tmp_path, make_spec(seed)) for seed in range(5)))
    assert "timed out" in report["error"]


def test_a_writer_that_hangs_blocks_no_run_and_is_given_up(out, caplog, monkeypatch):
    monkeypatch.setattr(courier, "child_command", lambda _: [sys.executable, "-c", "import time; time.sleep(600)"])
    monkeypatch.setattr(courier, "SILENCE_SECONDS", 0.2)
    watching = MlflowObserver(Destination(out))
    watching.progressed(make_spec(), write_run(out), {"curves": CURVES * 10_000})  # far more than a pipe holds
    watching.close()
    assert "no answer" in caplog.text
    assert watching.courier.writer.returncode is not None


@pytest.mark.parametrize(
    "uri",
    [
        "https://someone:hunter2@host:5000/",
        "https://someone:hunt/er2@x#y@host:5000/",
        "postgresql://someone:hunt%40er2@host:5000/",
        "https://host:5000/?token=hunter2",
    ],
)
def test_no_part_of_a_password_is_shown(tmp_path, uri):
    destination = Destination(tmp_path, uri)
    assert destination.shown.endswith("://host:5000/")
    text = destination.without_secrets(f"Cannot parse {uri}: port '{uri.rpartition('@')[0][16:]}'") + repr(destination)
    assert "hunt" not in text
    assert "er2" not in text
    assert destination.without_secrets("Max retries") == "Max retries"


@pytest.mark.parametrize("uri", ["localhost:5000", "./mlruns", "file:///mlruns"])
def test_an_address_that_mlflow_cannot_use_is_refused_before_training(tmp_path, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(UserError, match="http://HOST:PORT"):
        Runner(Options(tmp_path, "cpu"))
    assert Runner(Options(tmp_path, "cpu", mlflow=False)).destination is None


def test_mirror_adds_what_is_missing_whatever_the_receipts_say(out, client, tmp_path, monkeypatch):
    folders = [write_run(tmp_path / "runs", make_spec(seed)) for seed in range(3)]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    kept, deleted = (report["run"] for report in write(Destination.of(tmp_path / "runs"), *folders[:2]))
    client.delete_run(deleted)
    app = typer.Typer()
    app.command()(tracking.mirror)
    rows = json.loads(CliRunner().invoke(app, [str(tmp_path / "runs"), str(folders[0]), "--json"]).stdout)
    assert ([row["seed"] for row in rows], rows[0]["mlflow_run"]) == ([0, 1, 2], kept)
    assert {row["mlflow_run"] for row in rows} == {run.info.run_id for run in all_runs(client)}
    assert len(list((out / "mlartifacts").glob("*/artifacts/scores.csv"))) == 4


def test_mirror_fails_when_runs_are_left_behind(out, monkeypatch):
    monkeypatch.setattr(courier, "child_command", lambda _: [sys.executable, "-c", "raise SystemExit(3)"])
    with pytest.raises(UserError, match="lacks 1 of 1 runs"):
        mirror(write_run(out))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_writer_does_not_leave_its_orders_on_standard_input(tmp_path):
    """On Windows, a thread that waits on that pipe makes the import of NumPy hang."""
    sender = courier.Courier(Destination.of(tmp_path))
    try:
        wait_until(lambda: Path(f"/proc/{sender.writer.pid}/fd/0").readlink() == Path(os.devnull), seconds=60)
    finally:
        sender.close()
