"""No command writes over work that it would not make again."""

import json
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.data.images import identify_images
from tests import tiny
from tests.reports.synthetic import results, save, write_report
from tests.spaces.default import trained_table_path

OPTIONS = {"device": "cpu", "jobs": 1, "mlflow": False, "progress": False}


@pytest.fixture
def truth(workplace, in_process):
    random = np.random.default_rng(0)
    np.savez("own.npz", x=random.integers(256, size=(120, 8, 8, 3), dtype=np.uint8), y=np.arange(120) % 2)

    def train(architectures, out, steps=2):
        changes = {"data.name": "own.npz", "truth.architectures": architectures, "truth.steps": steps}
        bench.truth("demo", [0], tiny.TINY | changes, out=out, **OPTIONS)
        return trained_table_path(identify_images("own.npz"))

    return train


def rows(path):
    return json.loads(Path(path).read_text())["rows"]


@pytest.mark.parametrize("out", ["first", "second"])
def test_a_small_table_never_replaces_a_larger_one(truth, out):
    larger = rows(standing := truth(5, "first"))
    truth(2, out)
    assert rows(standing) == rows("first/table.json") == larger
    assert 2 in [len(rows(path)) for path in Path(out).glob("table*.json")]
    assert len(rows(truth(7, out))) == 7


def test_a_table_with_other_values_is_set_aside(truth):
    earlier = rows(standing := truth(5, "first"))
    truth(5, "second", steps=9)
    (kept,) = standing.parent.glob("*.replaced-1.json")
    assert rows(kept) == earlier != rows(standing)


def test_a_tuned_file_is_replaced_only_by_its_own_study(workplace, in_process):
    tiny.random_table(Path("table.json"))

    def tune(method, trials):
        settings = tiny.TINY | {"data.table": "table.json"}
        return Path(bench.tune("demo", trials, method, None, settings, out="out", **OPTIONS).attrs["experiment"])

    first = tune("randomnas", 1)
    text = first.read_text()
    assert (tune("randomnas+dynas", 1) != first, first.read_text()) == (True, text)
    assert tune("randomnas", 2) == first
    first.write_text(edited := first.read_text() + "# mine\n")
    assert (tune("randomnas", 2) != first, first.read_text()) == (True, edited)


@pytest.mark.parametrize("is_edit", [False, True])
def test_a_leaderboard_that_a_person_wrote_or_edited_stays(tmp_path, monkeypatch, is_edit):
    monkeypatch.setattr("bench.reports.formats.image", lambda figure, suffix: b"")
    save(tmp_path, results("randomnas", [0.1, 0.2]))
    mine = (write_report([tmp_path], tmp_path, remember=True) if is_edit else "") + "My notes."
    (tmp_path / "leaderboard.md").write_text(mine)
    for _ in range(2):
        text = write_report([tmp_path], tmp_path, remember=True)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.md")} == {
        "leaderboard.md": mine,
        "leaderboard-v2.md": text,
    }
