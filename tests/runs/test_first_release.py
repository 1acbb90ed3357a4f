"""Folders that ogl-bench 0.1 wrote."""

import json
import shutil
from pathlib import Path

import pytest

import bench
from bench.experiments.settings import later_defaults
from bench.jobs.fingerprints import UNIFORM, part_fingerprint
from bench.jobs.settings import SECTIONS
from bench.runs import first_release
from methods.registry import load_part
from tests.running.tiny import contents
from tests.runs.first_release import METHODS, OPTIONS, SETTINGS, WITH_TABLE


@pytest.fixture
def old(workplace, in_process):
    shutil.unpack_archive(Path(__file__).with_name("first_release.zip"))
    return in_process


def test_finished_runs_are_reused_and_new_seeds_join_their_rows(old):
    before = contents(Path("rank"))
    bench.run("demo", METHODS[:3], [0, 1], WITH_TABLE, out="rank", **OPTIONS)
    assert [(spec.method, spec.seed) for spec in old] == [(method, 1) for method in METHODS[:3]]
    assert contents(Path("rank")).items() >= before.items()
    board = bench.report("rank").set_index("label")
    assert list(board.seeds[METHODS]) == [2, 2, 2, 1]
    assert set(board.baseline[METHODS[1:]]) == {"randomnas"}


def test_an_unfinished_run_goes_on_to_the_result_that_the_release_gave(old):
    (folder,) = Path("unfinished").iterdir()
    bench.run("demo", "randomnas+ogl", [0], WITH_TABLE, out="unfinished", **OPTIONS)
    resumed, whole = (
        json.loads((Path(out, folder.name) / "result.json").read_text()) for out in ("unfinished", "rank")
    )
    assert (resumed["status"], resumed["selected"], resumed.get("notice")) == ("finished", whole["selected"], None)
    assert resumed["metrics"]["kendall_tau_loss"] == pytest.approx(whole["metrics"]["kendall_tau_loss"])
    assert list(Path("unfinished").iterdir()) == [folder]


def test_a_run_whose_code_was_not_all_recorded_is_left_and_the_command_says_why(old, capsys):
    before = contents(Path("rank"))
    bench.run("demo", METHODS[3], [0], WITH_TABLE, out="rank", **OPTIONS | {"progress": True})
    assert len(old) == 1
    assert "is from ogl-bench 0.1" in capsys.readouterr().err
    assert contents(Path("rank")).items() >= before.items()


def test_an_edit_to_a_part_puts_its_old_runs_out_of_use(old, edit):
    edit("methods.addons.ogl.OGL.after_backward", lambda part, step: part.context.supernet.bias.grad.mul_(2))
    bench.run("demo", METHODS[:2], [0], WITH_TABLE, out="rank", **OPTIONS)
    assert [spec.method for spec in old] == ["randomnas+ogl"]
    assert list(bench.report("rank").method).count("randomnas+ogl") == 2


def test_sequences_and_a_table_are_reused(old):
    table = json.loads(Path("truth/table.json").read_text())
    assert bench.forget("demo", METHODS[:2], [0], WITH_TABLE, out="forget", **OPTIONS).forgetting.notna().all()
    assert len(bench.truth("demo", [0], SETTINGS, out="truth", **OPTIONS)) == 20
    assert (old, json.loads(Path("truth/table.json").read_text())["rows"]) == ([], table["rows"])


def test_a_study_goes_on(old):
    trials = bench.tune("demo", 3, "randomnas", None, WITH_TABLE, out="tune", **OPTIONS)
    assert (len(trials), len(old)) == (3, 1)


@pytest.mark.parametrize("kind", first_release.FINGERPRINTS)
def test_the_parts_compute_what_they_did_in_the_release(kind):
    known = first_release.FINGERPRINTS[kind]
    assert {name: part_fingerprint(kind, None if name == UNIFORM else load_part(name)) for name in known} == known


def test_the_defaults_of_later_settings_never_change():
    """Stored runs that lack a setting are taken to have had this value. Add a new setting's line, and change none."""
    parts = [load_part(name) for name in first_release.PART_SETTINGS]
    assert later_defaults({key: {} for key in SECTIONS}, parts) == {
        "space.name": "nb201",
        "train.auxiliary": 0.0,
        "train.crop": True,
        "train.cutout": 0.0,
        "train.drop_path": 0.0,
        "train.idle": "rest",
        "train.nesterov": True,
        "nsas.paths": "novel",
        "wpl.scope": "all",
        "wpl.warmup": 0.0,
    }
