import json

import pytest

from bench.reports.publish import write_report
from bench.reports.records import load_runs, runs_frame
from methods.errors import UserError
from tests.reports.synthetic import CELLS, result, results, save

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
    save(tmp_path, [GOOD, {"id": "table", "format": 1, "kind": "truth"}])
    (tmp_path / "artifacts").mkdir()
    loaded = load_runs([tmp_path])
    assert (loaded.results, loaded.damaged) == ([GOOD], {})


def test_a_run_met_twice_counts_once_and_its_finished_copy_is_kept(tmp_path):
    (finished,) = save(tmp_path / "a", [GOOD])
    save(tmp_path / "b", [GOOD | {"status": "unfinished"}])
    for folders in ([tmp_path / "a", finished, tmp_path / "b"], [tmp_path / "b", tmp_path / "a"]):
        assert [run.folder for run in load_runs(folders).runs] == [finished]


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
    frame = runs_frame([result("gdas+ogl", 0, 0.5, settings={"ogl.rank": 32}), result("gdas", 1, status="failed")])
    first = frame.iloc[0]
    assert (first["method"], first["kendall_tau"], first["ogl.rank"], first["selected"]) == (
        "gdas+ogl",
        0.5,
        32,
        CELLS[0],
    )
    assert list(frame["status"]) == ["finished", "failed"]
    assert frame["kendall_tau"].dtype == float
