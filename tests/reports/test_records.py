import json

import pytest

import bench
from bench.reports.records import load_runs, runs_frame
from methods.errors import UserError
from tests.reports.synthetic import CELLS, in_memory, result, results, save, write_report

GOOD = result("gdas", 7, 0.5)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"format": 1, "id"', "is damaged"),
        (b"\xff\x00\xfe", "is damaged"),
        (b"[]", "not the record of a run"),
        (None, "cannot be read"),
        (GOOD | {"format": 2, "kind": "new"}, "upgrade ogl-bench"),
        (GOOD | {"metrics": {"kendall_tau": "high"}}, "metrics.kendall_tau"),
        (GOOD | {"selected": "|conv|"}, "not an architecture"),
        (GOOD | {"sequence": {"cells": CELLS, "steps": 5, "accuracy": [[1, 2, 3]]}}, "each turn and cell"),
        ({key: value for key, value in GOOD.items() if key != "seed"}, "seed: Field required"),
    ],
)
def test_a_damaged_folder_is_named_and_the_rest_are_read(tmp_path, caplog, content, reason):
    save(tmp_path, results("randomnas", [0.1, 0.2]))
    broken = tmp_path / "broken"
    broken.mkdir()
    (broken / "curves.csv").touch()
    if content is not None:
        (broken / "result.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    loaded = load_runs([tmp_path])
    assert [run.seed for run in loaded.runs] == [0, 1]
    assert list(loaded.damaged) == [broken]
    assert reason in loaded.damaged[broken]
    assert str(broken) in caplog.text


def test_other_kinds_and_other_folders_are_passed_over(tmp_path):
    save(tmp_path, [GOOD, result("alone", 0, kind="truth")])
    (tmp_path / "artifacts").mkdir()
    loaded = load_runs([tmp_path])
    assert ([run.id for run in loaded.runs], loaded.damaged) == ([GOOD["id"]], {})


def test_a_run_met_twice_counts_once_and_its_finished_copy_is_kept(tmp_path):
    (finished,) = save(tmp_path / "a", [GOOD])
    save(tmp_path / "b", [GOOD | {"status": "unfinished"}])
    for folders in ([tmp_path / "a", finished, tmp_path / "b"], [tmp_path / "b", tmp_path / "a"]):
        assert [run.folder for run in load_runs(folders).runs] == [finished]


def test_two_results_of_one_run_are_averaged_and_a_copy_is_not(tmp_path):
    here, there = result("gdas", 7, 0.2), result("gdas", 7, 0.6)
    assert here["id"] == there["id"]
    for name, document in {"here": here, "copy": here, "there": there, "begun": here | {"status": "failed"}}.items():
        save(tmp_path / name, [document])
    for folders in (sorted(tmp_path.iterdir()), sorted(tmp_path.iterdir(), reverse=True)):
        (row,) = bench.report(*folders).itertuples()
        assert (row.seeds, row.failed, row.kendall_tau) == (1, 0, pytest.approx(0.4))


def test_images_and_a_table_that_were_moved_keep_their_row(tmp_path):
    def runs(method, seeds, place):
        places = {"data.name": f"/{place}/images", "data.table": f"/{place}/table.json"}
        return [result(method, seed, 0.1, settings=places) for seed in seeds]

    save(tmp_path, [*runs("gdas", [0], "old"), *runs("gdas", [1], "new"), *runs("gdas+ogl", [0, 1], "newer")])
    board = bench.report(tmp_path)
    assert dict(zip(board.label, board.seeds, strict=True)) == {"gdas": 2, "gdas+ogl": 2}


def test_a_later_setting_splits_a_row_only_away_from_its_default(tmp_path):
    def later(seed, value):
        return result("gdas", seed, 0.1, settings={"train.new": value}, defaults={"train.new": 1})

    save(tmp_path, [result("gdas", 0, 0.1), later(1, 1), later(1, 2)])
    board = bench.report(tmp_path)
    assert dict(zip(board["train.new"], board.seeds, strict=True)) == {1: 2, 2: 1}
    assert "gdas train.new=2" in set(board.label)


def test_rows_of_other_code_stay_apart_and_each_is_paired_with_its_own_baseline(tmp_path):
    def runs(method, tau, code):
        return results(method, [tau] * 2, fingerprints={"sampler": code, "method": code + method})

    save(tmp_path, [*runs("gdas", 0.1, "a"), *runs("gdas+ogl", 0.2, "a"), *runs("gdas", 0.5, "b")])
    save(tmp_path, runs("gdas+ogl", 0.9, "b"))
    board = bench.report(tmp_path)
    assert board.label.str.contains(r"\(code \w+\)").all()
    assert list(board.kendall_tau_vs_baseline.dropna()) == pytest.approx([0.4, 0.1])


@pytest.mark.parametrize("stray", ['{"accuracy": 1}', json.dumps(GOOD)])
def test_a_stray_result_hides_no_run(tmp_path, stray):
    save(tmp_path, [GOOD, result("gdas", 8, 0.5)])
    (tmp_path / "result.json").write_text(stray)
    assert [run.seed for run in load_runs([tmp_path]).runs] == [7, 8]


@pytest.mark.parametrize("status", ["unfinished", "failed"])
def test_no_winner_is_named_over_a_rival_without_a_result(tmp_path, status):
    save(tmp_path, [*results("gdas", [0.80, 0.81, 0.82]), *results("randomnas", [0.1, 0.12, 0.11])])
    assert bench.report(tmp_path).winner.any()
    save(tmp_path, [result("pada", 0, status=status)])
    assert not bench.report(tmp_path).winner.any()


def test_a_wrong_folder_gets_a_remedy(tmp_path):
    (folder,) = save(tmp_path / "quick", [GOOD])
    (tmp_path / "empty").mkdir()
    for wrong, message in [
        (tmp_path / "absent", "does not exist"),
        (folder / "result.json", "is a file"),
        (tmp_path / "empty", "no run to report"),
        (tmp_path, "folders that hold runs: .*quick"),
    ]:
        with pytest.raises(UserError, match=message):
            load_runs([wrong])
    with pytest.raises(UserError, match="another --out"):
        write_report([folder], folder / "result.json", "csv")


def test_runs_frame_has_every_metric_and_setting():
    frame = runs_frame(
        in_memory([result("gdas+ogl", 0, 0.5, settings={"ogl.rank": 32}), result("gdas", 1, status="failed")])
    )
    first = frame.iloc[0]
    assert (first["method"], first["kendall_tau"], first["ogl.rank"], first["selected"]) == (
        "gdas+ogl",
        0.5,
        32,
        CELLS[0],
    )
    assert list(frame["status"]) == ["finished", "failed"]
    assert frame["kendall_tau"].dtype == float
