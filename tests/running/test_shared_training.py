import json
from pathlib import Path

import pytest

import bench
from bench.training.trainer import Trainer
from tests.running.tiny import SETTINGS, bits, plan

SHORT = SETTINGS | {"spos.generations": 2, "spos.population": 4, "fairnas.generations": 1, "fairnas.population": 2}
STEPS = SETTINGS["train.steps"]


@pytest.fixture
def run(workplace, in_process, monkeypatch):
    """Returns the number of supernets that a command trained, and its folders."""
    steps, step = [], Trainer.step

    def counted(trainer, *arguments):
        steps.append(trainer.context.steps == STEPS)
        return step(trainer, *arguments)

    def command(methods, changes=None, out="out", **options):
        steps.clear()
        runs = bench.run(
            "demo", methods, [0], SHORT | (changes or {}), out=out, device="cpu", mlflow=False, **{"jobs": 1} | options
        )
        assert set(runs.status) == {"finished"}
        return sum(steps) / STEPS, [next(Path(out).glob(f"*-{each}")) for each in runs.id]

    monkeypatch.setattr(Trainer, "step", counted)
    return command


def record(folder):
    return json.loads((folder / "result.json").read_text())


def test_methods_that_differ_in_their_pick_train_once_to_the_bits_of_their_own_training(run):
    changes = {"evaluation.score": "smoothed"}
    methods = ["randomnas", "spos", "randomnas+exhaustive", "spos+exhaustive+dynas", "randomnas+dynas"]
    trained, folders = run(methods, changes)
    assert trained == 2
    for method, folder in list(zip(methods, folders, strict=True))[1:]:
        assert bits(folder) == bits(run(method, changes, out=method)[1][0])
    seconds = [record(folder)["metrics"]["train_seconds"] for folder in folders]
    assert seconds[1] == pytest.approx(seconds[0], abs=0.01)


def test_a_finished_supernet_is_scored_in_a_new_way_without_training(run):
    _, (first,) = run("fairnas")
    changes = {"evaluation.score": "loss", "evaluation.images": 48, "fairnas.population": 3}
    trained, (again,) = run("fairnas", changes)
    assert (trained, first.name in record(again)["notice"]) == (0, True)
    assert bits(again) == bits(run("fairnas", changes, out="fresh")[1][0])


def test_readings_that_the_new_settings_would_change_are_left_out(run):
    run("randomnas")
    trained, (folder,) = run("randomnas", {"evaluation.split": "tuning"})
    metrics = record(folder)["metrics"]
    assert (trained, "peak_drop" in metrics, "forgetting_loss_lag1" in metrics) == (0, False, True)
    assert "left out" in record(folder)["notice"]


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("spos", {"train.lr": 0.3}),
        ("spos", {"monitor.lags": [2]}),
        ("spos", {"data.size": 8}),
        ("weighted", {}),
        ("multipath", {}),
    ],
)
def test_another_training_is_never_shared(method, changes):
    assert plan(method, "0", changes)[0].training_id not in [spec.training_id for spec in plan("randomnas", "0,1")]


def test_force_or_lost_weights_train_again(run):
    _, (first, _) = run("randomnas,spos")
    assert run("spos", force=True)[0] == 1
    for path in first.parent.glob("*/checkpoint.pt"):
        path.write_bytes(b"damaged")
    assert run("spos", {"spos.population": 5})[0] == 1


def test_slots_wait_for_each_other(workplace):
    runs = bench.run("demo", "randomnas,spos", [0], SHORT, out="out", device="cpu", jobs=2, mlflow=False)
    notices = [record(next(Path("out").glob(f"*-{each}"))).get("notice", "") for each in runs.id]
    assert sum("did not train again" in notice for notice in notices) == 1
