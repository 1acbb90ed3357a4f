import math
import os
import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient, MlflowException

from bench.runs.lock import run_lock
from bench.tracking import database
from bench.tracking.destination import Destination
from bench.tracking.entries import read_entry
from bench.tracking.store import Store
from tests.tracking.folders import CURVES, METRICS, make_spec, write_run, write_study
from tests.tracking.stored import all_runs, curves_in_folder, curves_in_mlflow

pytestmark = pytest.mark.usefixtures("no_miniatures")


class Killed(BaseException):
    pass


def put(folder, live=(), store=None):
    return (store or Store(Destination(folder.parent))).put(read_entry(folder, live))


def test_a_finished_run_has_its_settings_metrics_curves_and_files(out, client):
    folder = write_run(out, selected="cell", provenance={"commit": "abc", "torch": "2"})
    run = client.get_run(put(folder))
    assert (run.info.status, run.info.run_name) == ("FINISHED", "randomnas+ogl, seed 0")
    assert run.info.end_time - run.info.start_time == 60_000
    assert client.get_experiment(run.info.experiment_id).name == "tiny"
    assert run.data.params.items() >= {"method": "randomnas+ogl", "train.lr": "0.1", "monitor.lags": "[1, 10]"}.items()
    assert run.data.tags.items() >= {"selected": "cell", "mlflow.source.git.commit": "abc", "torch": "2"}.items()
    finals = {name: value for name, value in run.data.metrics.items() if "/" not in name}
    assert finals == {"kendall_tau": 0.5, "peak_drop": 7.0, "train_seconds": 60.0}
    assert curves_in_mlflow(client, run) == curves_in_folder(folder)
    for name in ("result.json", "scores.csv", "curves.csv"):
        assert (out / "mlartifacts" / run.info.run_id / "artifacts" / name).read_text() == (folder / name).read_text()


def test_one_run_goes_through_stops_errors_and_resumes_with_each_step_once(out, client):
    folder, first, second = write_run(out, status="unfinished", curves=[]), *(Store(Destination(out)) for _ in "ab")
    with run_lock(folder):
        run = client.get_run(put(folder, CURVES[:2], first))
        assert (run.info.status, curves_in_mlflow(client, run)) == ("RUNNING", sorted(CURVES[:2]))
        put(folder, CURVES[:4], second)
        # A GPU does not repeat its values exactly, so MLflow's own check for equal rows is not enough.
        put(folder, [(step, name, value + 1e-6) for step, name, value in CURVES[:4]], first)
    write_run(out, status="unfinished", curves=CURVES[:2], error="No space left")
    run = client.get_run(put(folder, store=first))
    assert (run.info.status, run.data.tags["error"]) == ("KILLED", "No space left")
    write_run(out, status="unfinished", curves=CURVES[:2])
    with run_lock(folder):
        run = client.get_run(put(folder))
    assert (run.info.status, run.data.tags.get("error")) == ("RUNNING", None)
    put(write_run(out), store=second)
    (run,) = all_runs(client)
    assert (run.info.status, curves_in_mlflow(client, run)) == ("FINISHED", sorted(CURVES))


@pytest.mark.parametrize("call", ["create_run", "set_tag", "log_batch", "log_artifact", "set_terminated"])
@pytest.mark.parametrize("arrives", [False, True])
def test_a_kill_at_any_write_is_made_good_by_the_next_command(out, client, monkeypatch, call, arrives):
    folder, real = write_run(out), getattr(MlflowClient, call)

    def die(*arguments, **keywords):
        if arrives:
            real(*arguments, **keywords)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(MlflowClient, call, die)
        put(folder)
    put(folder)
    (run,) = all_runs(client)
    assert (run.info.status, curves_in_mlflow(client, run)) == ("FINISHED", sorted(CURVES))
    assert len(client.list_artifacts(run.info.run_id)) == 3


def test_a_kill_while_the_database_is_built_leaves_none(tmp_path, monkeypatch):
    def build_half(uri):
        Path(uri.removeprefix("sqlite:///")).write_text("half")
        raise Killed

    monkeypatch.setattr(database, "MlflowClient", build_half)
    with pytest.raises(Killed):
        Store(Destination(tmp_path))
    assert not list(tmp_path.iterdir())


def test_a_failed_run_says_why(out, client):
    run = client.get_run(put(write_run(out, status="failed", error="The loss is nan")))
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", "The loss is nan")


def test_a_run_done_again_joins_the_old_one_only_if_it_found_something_else(out, client):
    first = put(write_run(out))
    ended = client.get_run(first).info.end_time
    assert put(write_run(out, status="unfinished")) == first
    assert client.get_run(first).info.status == "FINISHED"
    assert put(write_run(out, metrics=METRICS | {"train_seconds": 1.0})) == first
    assert client.get_run(first).info.end_time == ended
    put(write_run(out, metrics=METRICS | {"kendall_tau": 0.9}))
    assert sorted(run.data.metrics["kendall_tau"] for run in all_runs(client)) == [0.5, 0.9]


@pytest.mark.parametrize(("tau", "expected"), [(0.9, [0.5, 0.9]), (0.5, [0.5])])
def test_two_machines_that_do_one_run_at_once_keep_their_own_curves_and_results(out, client, tau, expected):
    machines = {
        "here": (0.5, CURVES),
        "there": (tau, [(step, name, value * tau / 0.5) for step, name, value in CURVES]),
    }
    store = Store(Destination(out))
    for status in ("unfinished", "finished", "finished"):
        for name, (found, curves) in machines.items():
            fields = {"metrics": METRICS | {"kendall_tau": found}} if status == "finished" else {}
            put(write_run(out / name, None, status, curves, provenance={"origin": name}, **fields), store=store)
    runs = sorted(all_runs(client), key=lambda run: run.data.metrics["kendall_tau"])
    assert [run.data.metrics["kendall_tau"] for run in runs] == expected
    for run in runs:
        assert curves_in_mlflow(client, run) == sorted(machines[run.data.tags["origin"]][1])


def test_the_scratch_database_is_closed_before_it_is_deleted(tmp_path):
    database.create_database(tmp_path / "mlflow.db")
    assert not [link for link in Path("/proc/self/fd").glob("*") if "new.db" in os.path.realpath(link)]


def test_twins_from_a_race_are_reduced_to_the_older(out, client):
    folder = write_run(out)
    older = client.get_run(put(folder))
    client.create_run(older.info.experiment_id, tags={"oglbench.id": make_spec().id})
    put(folder)
    assert [run.info.run_id for run in all_runs(client)] == [older.info.run_id]


def test_odd_names_stay_text(out, client):
    name = "x' OR name LIKE '%\" <b>"
    curves = [(1, "top@5", 1.0), (1, "top%5", 2.0), (1, "../up", 3.0), (1, "huge", math.inf)]
    put(write_run(out, make_spec(1, name)))
    folder = write_run(out, make_spec(0, name), curves=curves, id="' or `a` = 'b")
    assert put(folder) == put(folder)
    run = client.get_run(put(folder))
    assert client.get_experiment(run.info.experiment_id).name == name
    assert len(all_runs(client)) == 2
    assert sorted(value for _, _, value in curves_in_mlflow(client, run)) == [1.0, 2.0, 3.0]


def test_a_deleted_experiment_is_named_with_a_remedy_that_works(out, client, monkeypatch):
    folder = write_run(out)
    client.delete_experiment(client.get_run(put(folder)).info.experiment_id)
    with pytest.raises(MlflowException, match="MLFLOW_EXPERIMENT_NAME"):
        put(folder)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "other")
    assert client.get_experiment(client.get_run(put(folder)).info.experiment_id).name == "other"


def test_artifacts_follow_a_folder_that_was_moved(out):
    name = write_run(out).name
    run_id = put(out / name)
    moved = Path(shutil.move(out, out.with_name("moved")))
    assert put(moved / name) == run_id
    run = Store(Destination(moved)).client.get_run(run_id)
    assert run.info.artifact_uri == (moved / "mlartifacts" / run_id / "artifacts").as_uri()


def test_trials_are_nested_in_their_study(out, client):
    folders = [write_run(out, make_spec(0)), write_run(out, make_spec(1), "unfinished")]
    write_study(out, ["complete", "running"], {"trials": 2}, {"best": 0.1})
    with run_lock(folders[1]):
        parent_id = client.get_run(put(folders[1])).data.tags["mlflow.parentRunId"]
    assert client.get_run(parent_id).info.status == "RUNNING"
    folders.append(write_run(out, make_spec(2)))
    write_study(out, ["complete", "pruned", "pruned"], {"trials": 3}, {"best": 0.4})
    trials = [client.get_run(put(folder)) for folder in folders]
    assert [run.info.status for run in trials] == ["FINISHED", "KILLED", "KILLED"]
    assert {run.data.tags["mlflow.parentRunId"] for run in trials} == {parent_id}
    parent = client.get_run(parent_id)
    assert (parent.info.run_name, parent.info.status, len(all_runs(client))) == ("it's <ogl>", "FINISHED", 4)
    assert (parent.data.params["trials"], parent.data.tags["now.trials"]) == ("2", "3")
    assert [(each.step, each.value) for each in client.get_metric_history(parent_id, "best")] == [(0, 0.1), (1, 0.4)]
