import shlex

import pytest

import bench
from bench.reports.publish import publish, report_document
from tests.reports.synthetic import CELLS, result, save


def retraining(cell, accuracy, data="cifar10", epochs=600, seed=0, **settings):
    fields = {"kind": "retrain", "selected": CELLS[cell], "architectures": [CELLS[cell]]}
    settings = {"train.epochs": epochs, "data.name": data} | settings
    metrics = {"test_accuracy": accuracy, "steps": 100 * epochs}
    return result("alone", seed, settings=settings, metrics=metrics, data={"name": data, "digest": data}, **fields)


def test_a_row_gets_the_mean_error_of_its_picks_by_one_recipe(tmp_path):
    save(tmp_path, [result("gdas", seed, 0.1) for seed in (0, 1)] + [result("randomnas", 2, 0.2)])
    repeats = [retraining(0, 97.0), retraining(0, 97.4, seed=1, **{"train.precision": "bf16"})]
    save(tmp_path, [*repeats, retraining(1, 96.0), retraining(1, 82.0, "cifar100")])
    (trial,) = save(tmp_path, [retraining(2, 50.0, epochs=1)])
    board = bench.report(tmp_path).set_index("label")
    assert board.retrained_error_cifar10["gdas"] == pytest.approx((2.8 + 4.0) / 2)
    assert board.retrained_error_cifar100["gdas"] == pytest.approx(18)
    assert board.retrained_error_cifar10.isna()["randomnas"]
    page = publish(report_document([tmp_path]), None, "md")
    assert "CIFAR-100 error (%)" in page and "18.00 (n=1)" in page and "train.epochs=600" in page
    assert f"{trial}`: it has another recipe" in page


def test_a_pick_outside_the_table_shows_the_command_that_retrains_it(tmp_path):
    known = result("gdas", 1, 0.1, metrics={"test_accuracy_cifar10": 93.0})
    outside, _, _ = save(tmp_path / "my runs", [result("gdas", 0, 0.1), known, result("gdas", 2, 0.1)])
    save(tmp_path / "my runs", [retraining(2, 97.0)])
    document = report_document([tmp_path / "my runs"])
    for blocks in (document.blocks, document.summary()):
        texts = [item[-1] for block in blocks for item in getattr(block, "items", ())]
        assert [shlex.split(text) for text in texts if "retrain" in text] == [["oglbench", "retrain", str(outside)]]
