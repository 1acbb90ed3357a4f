import itertools
from dataclasses import replace

import pandas as pd
import pytest
from scipy import stats

from bench.jobs.scored import scored_architectures
from bench.measuring.settings import EvaluationSettings
from bench.measuring.smoothing import smoothed
from bench.running.execute import execute
from bench.running.progress import ProgressBars
from bench.runs.record import Record
from bench.spaces.nb201.architecture import ALL, parse, to_string
from methods.errors import UserError
from tests import tiny
from tests.spaces.default import NB201, is_for_tuning
from tests.tiny import plan, random_table, run

pytestmark = pytest.mark.usefixtures("no_miniatures")


@pytest.mark.parametrize(("score", "sign"), [("accuracy", 1), ("loss", -1), ("probe", -1)])
def test_tau_equals_scipys_on_the_scores_file(tmp_path, score, sign):
    rows = tiny.random_table(tmp_path / "table.json")
    changes = {"data.table": tmp_path / "table.json", "evaluation.score": score, "evaluation.architectures": "all"}
    result, folder = tiny.run(tmp_path, changes=changes | {"randomnas.candidates": 100})
    scores = pd.read_csv(folder / "scores.csv")
    assert list(scores) == ["arch", "score", "accuracy", "loss", "probe"]
    assert scores.score.equals(sign * scores[score])
    truth = [rows[parse(cell)][0][1] for cell in scores.arch]
    assert result["metrics"]["kendall_tau"] == pytest.approx(stats.kendalltau(scores.score, truth).statistic)
    assert scores.set_index("arch").score[result["selected"]] == scores.score.max()
    assert result["metrics"]["test_accuracy_digits"] == rows[parse(result["selected"])][0][1]


@pytest.mark.parametrize("method", ["randomnas+ogl", "gdas"])
def test_neither_measuring_nor_the_table_changes_a_bit(tmp_path, method):
    for seed in (0, 1):
        tiny.random_table(tmp_path / f"{seed}.json", seed)
    variants = [{"data.table": tmp_path / "0.json"}, {"data.table": tmp_path / "1.json"}]
    variants.append(variants[0] | {"monitor.enabled": False})
    results, folders = zip(*(tiny.run(tmp_path, method, changes) for changes in variants), strict=True)
    assert len(set(folders)) == 3
    assert len({(folder / "scores.csv").read_bytes() for folder in folders}) == 1
    assert len({result["selected"] for result in results}) == 1
    assert all(tiny.weights(folder).equal(tiny.weights(folders[0])) for folder in folders)
    assert ["peak_drop" in result["metrics"] for result in results] == [True, True, False]


@pytest.mark.parametrize(
    ("method", "kind"), [("gdas+ogl", "rank"), ("randomnas+nsas", "rank"), ("randomnas+ogl-guard", "forget")]
)
def test_a_run_that_is_stopped_again_and_again_ends_with_the_same_record(tmp_path, method, kind):
    (spec,) = tiny.plan(method, kind=kind)
    expected = execute(spec, tmp_path / "whole").document()
    ticks = itertools.count(1)
    for attempts in range(1, 30):  # noqa: B007
        result = execute(spec, tmp_path / "pieces", should_stop=lambda: next(ticks) % 3 == 0).document()
        if result["status"] != "unfinished":
            break
    assert attempts > 2
    assert result["status"] == "finished"
    assert tiny.timeless(result) == tiny.timeless(expected)
    assert tiny.weights(tmp_path / "pieces").equal(tiny.weights(tmp_path / "whole"))
    for file in (tmp_path / "whole").glob("*.csv"):
        assert (tmp_path / "pieces" / file.name).read_bytes() == file.read_bytes()


def test_a_loss_that_is_not_finite_fails_the_run(tmp_path):
    result, folder = tiny.run(tmp_path, changes={"train.lr": 1e30})
    assert result["status"] == "failed"
    assert "train.lr" in result["error"]
    assert not (folder / "scores.csv").exists()


def test_without_a_table_a_run_still_has_its_pick_and_its_forgetting(tmp_path):
    result, _ = tiny.run(tmp_path)
    assert len(parse(result["selected"])) == 6
    assert {"forgetting_accuracy_lag4", "peak_drop"} <= result["metrics"].keys()
    assert "kendall_tau" not in result["metrics"]


@pytest.mark.parametrize(("split", "expected"), [("reporting", {False}), ("tuning", {True}), ("all", {False, True})])
def test_the_scored_architectures_come_from_their_split(split, expected):
    cells = scored_architectures(EvaluationSettings(split=split), NB201, "cifar10", None)
    assert len(set(cells)) == 1000
    assert set(map(is_for_tuning, cells)) == expected


def test_a_run_on_real_cifar_10_is_ranked_against_the_real_table(tmp_path, real_data):
    result, _ = tiny.run(tmp_path, changes={"data.name": "cifar10", "data.size": 16, "data.table": "auto"})
    metrics = result["metrics"]
    assert result["table"]["is_nas_bench_201"]
    for dataset, best in {"cifar10": 94.373, "cifar100": 73.513, "imagenet16": 47.311}.items():
        assert metrics[f"test_accuracy_{dataset}"] + metrics[f"regret_{dataset}"] == pytest.approx(best, abs=1e-3)


def test_a_smoothed_score_ranks_and_picks_over_the_whole_space(tmp_path):
    result, folder = tiny.run(tmp_path, "weighted+muon+exhaustive", {"evaluation.score": "smoothed"})
    scores = pd.read_csv(folder / "scores.csv")
    cells = list(map(parse, scores.arch))
    everywhere = smoothed(NB201, cells, -scores.loss, -scores.probe)
    assert scores.score.tolist() == pytest.approx(everywhere[list(map(NB201.index, cells))])
    assert parse(result["selected"]) == ALL[everywhere.argmax()]


@pytest.mark.parametrize(("method", "is_eager"), [("gdas+ogl", False), ("randomnas+di", True)])
def test_a_run_on_the_gpus_fast_path_scores_the_same_and_says_if_it_was_eager(tmp_path, capsys, method, is_eager):
    (spec,) = tiny.plan(method, {"train.precision": "fp64", "evaluation.batch_size": 32})
    fast = replace(spec, config=spec.config | {"gpu": {"fast": True, "compile": False, "deterministic": True}})
    _, result = (execute(each, tmp_path / each.id).document() for each in (spec, fast))
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / each.id / "scores.csv") for each in (spec, fast)))
    assert result["metrics"]["compile_seconds"] > 0
    ProgressBars(shown=True).ended(fast, tmp_path, Record(**result))
    assert ("runs eagerly, since it watches" in capsys.readouterr().err) == is_eager


def test_each_generation_of_a_pick_shows_its_own_progress(tmp_path):
    (spec,) = tiny.plan("spos", {"spos.generations": 3, "spos.population": 6})
    events = []
    execute(spec, tmp_path, events.append)
    ended = [event["phase"] for event in events if event["done"] == event["total"] and "picking" in event["phase"]]
    assert ended == ["picking", "picking (round 2)", "picking (round 3)"]


def test_a_file_names_the_scored_architectures_and_counts_by_its_content(tmp_path):
    cells = [to_string(cell) for cell in random_table(tmp_path / "table.json", count=12)]
    assert len({is_for_tuning(parse(cell)) for cell in cells}) == 2
    (tmp_path / "clean.txt").write_text("\n".join(cells))
    saved = ["# mine", "arch", "", *(f' "{cell.upper()}",' for cell in reversed(cells)), cells[0]]
    (tmp_path / "saved.csv").write_text("\r\n".join(saved), encoding="utf-8-sig")
    (tmp_path / "fewer.txt").write_text("\n".join(cells[1:]))

    def changes(name):
        files = {"evaluation.architectures": str(tmp_path / name), "data.table": str(tmp_path / "table.json")}
        return files | {"evaluation.split": "reporting"}

    result, folder = run(tmp_path, changes=changes("clean.txt"))
    scores = pd.read_csv(folder / "scores.csv")
    assert (sorted(scores.arch), result["metrics"]["architectures"]) == (sorted(cells), 12)
    assert (result["metrics"]["median_accuracy"], result["metrics"]["chance_accuracy"]) == (
        scores.accuracy.median(),
        10,
    )
    same, other = (plan(changes=changes(name))[0] for name in ("saved.csv", "fewer.txt"))
    assert same.id == result["id"] != other.id
    assert same.protocol != other.protocol


def test_a_list_of_tuning_architectures_is_measured_against_validation_accuracy(tmp_path):
    rows = random_table(tmp_path / "table.json", count=60)
    valid = {to_string(cell): accuracies[0][0] for cell, accuracies in rows.items() if is_for_tuning(cell)}
    (tmp_path / "cells.txt").write_text("\n".join(list(valid)[1:]))
    files = {"evaluation.architectures": str(tmp_path / "cells.txt"), "data.table": str(tmp_path / "table.json")}
    result, folder = run(tmp_path, changes=files | {"evaluation.split": "tuning"})
    scores = pd.read_csv(folder / "scores.csv")
    assert sorted(scores.arch) == sorted(list(valid)[1:])
    expected = stats.kendalltau(scores.score, scores.arch.map(valid)).statistic
    assert result["metrics"]["valid_kendall_tau"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "split", "message"),
    [
        (None, "all", "Give a number, all, or a file"),
        ("333132\n|conv|", "all", "line 2"),
        ("333132\n6111", "all", "line 2.*string"),
        ("333132\n333132", "all", "at least two"),
        ("333132\n333133", "all", "lacks 2 of the 2"),
        ("333132\n333133", "tuning", "outside the tuning fifth"),
    ],
)
def test_a_faulty_list_of_architectures_is_refused(tmp_path, text, split, message):
    if text:
        (tmp_path / "cells.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        plan(
            changes={
                "evaluation.architectures": str(tmp_path / "cells.txt"),
                "evaluation.split": split,
                "data.table": "auto",
            }
        )
