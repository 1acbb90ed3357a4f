"""After an edit, the same command uses a stored run only if it computes the same."""

from pathlib import Path

import pytest
from pydantic import create_model

import bench
from bench.experiments import plan as planning
from bench.experiments.experiment import load_experiment
from bench.jobs.settings import SECTIONS, Config
from bench.running.execute import execute
from bench.runs.settings import comparable
from bench.training.settings import TrainSettings
from methods.addons.dynas import DYNAS
from methods.errors import UserError
from methods.settings import setting
from tests import tiny
from tests.running.tiny import SETTINGS, contents

OPTIONS = {"out": "out", "device": "cpu", "jobs": 1, "mlflow": False}
FILES = {
    "helper.py": "FACTOR = 0.5\n",
    "base.py": "class Base:\n    shift = 0.0\n",
    "mine.py": """
from base import Base
from methods import AddOn

class Mine(Base, AddOn):
    def after_backward(self, step):
        from helper import FACTOR
        if self.context.step > 10:
            self.context.supernet.bias.grad.mul_(FACTOR).add_(self.shift)
""",
}
MINE, PAIR = "randomnas+mine.py:Mine", "randomnas,randomnas+ogl"


def run(methods, seeds=(0,), **options):
    return bench.run("demo", methods, seeds, SETTINGS, **OPTIONS | options)


@pytest.fixture
def started(workplace, in_process):
    for name, text in FILES.items():
        Path(name).write_text(text)
    return in_process


def rewrite(name, old, new):
    Path(name).write_text(FILES[name].replace(old, new))


def doubled(part, step):
    part.context.supernet.bias.grad.mul_(2)


@pytest.mark.parametrize("change", [("helper.py", "0.5", "0.7"), ("base.py", "0.0", "0.1"), ("mine.py", "10", "11")])
def test_an_edit_to_any_file_of_a_plug_in_makes_a_new_run_and_row(started, capsys, change):
    run(MINE)
    before = contents(Path("out"))
    rewrite(*change)
    run(MINE, [0, 1])
    assert (len(started), capsys.readouterr().err.count("was made by other code")) == (3, 1)
    assert contents(Path("out")).items() >= before.items()
    assert sorted(bench.report("out").seeds) == [1, 2]


@pytest.mark.parametrize("name", ["helper.py", "mine.py"])
def test_a_comment_keeps_the_run_and_the_command_says_that_it_is_reused(started, capsys, name):
    run(MINE)
    Path(name).write_text(f'"""Why."""\n# How.\n{FILES[name]}')
    run(MINE)
    assert (len(started), "reused" in capsys.readouterr().err) == (1, True)


def test_an_edit_to_a_built_in_part_redoes_its_runs_alone(started, edit):
    run(PAIR)
    edit("methods.addons.ogl.OGL.after_backward", doubled)
    run(PAIR)
    assert [spec.method for spec in started] == ["randomnas", "randomnas+ogl", "randomnas+ogl"]
    assert list(bench.report("out").method).count("randomnas+ogl") == 2


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("methods.addons.ogl.OGL.after_backward", doubled),
        ("methods.addons.ogl.OGL.version", 2),
        ("methods.samplers.randomnas.RandomNAS.pick", lambda part, judge: (3,) * 6),
        ("methods.method._clip", lambda gradients, limit: gradients[0].zero_()),
        ("bench.jobs.fingerprints.VERSION", 2),
    ],
)
def test_an_old_checkpoint_is_not_resumed_after_an_edit(tmp_path, edit, target, value):
    (before,) = tiny.plan("randomnas+ogl")
    execute(before, tmp_path / before.folder_name, should_stop=lambda: True)
    edit(target, value)
    (after,) = planning.Planner("cpu", tmp_path).plan(load_experiment("demo").updated("randomnas+ogl", [0], tiny.TINY))
    assert after.folder_name != before.folder_name


def test_new_settings_at_their_defaults_keep_the_identity(monkeypatch):
    (before,) = tiny.plan("randomnas+dynas")
    train, own = (
        create_model("Wider", __base__=base, new=(int, setting(1))) for base in (TrainSettings, DYNAS.Settings)
    )
    monkeypatch.setitem(SECTIONS, "train", train)
    monkeypatch.setattr(DYNAS, "Settings", own)
    for module in ("bench.jobs.job", "bench.experiments.plan"):
        monkeypatch.setattr(f"{module}.Config", create_model("Wider", __base__=Config, train=(train, ...)))
    (same,), (other,) = (tiny.plan("randomnas+dynas", changes) for changes in ({}, {"dynas.new": 2}))
    assert (same.id, same.protocol, same.config["train"]["new"]) == (before.id, before.protocol, 1)
    assert other.id != before.id


def test_a_new_shared_section_at_its_defaults_keeps_the_identity():
    assert comparable({"train": {"lr": 1}, "gpu": {"new": 1}, "part": {"new": 1}}, {"gpu.new": 1, "part.new": 1}) == {
        "train": {"lr": 1},
        "part": {},
    }


def test_force_does_a_run_anew_and_keeps_its_old_files(started):
    run("randomnas")
    (folder,) = Path("out").glob("randomnas-*")
    before = (folder / "result.json").read_bytes()
    run("randomnas", force=True)
    assert (len(started), (folder / "result.replaced-1.json").read_bytes()) == (2, before)


def test_a_study_is_refused_after_an_edit_and_left_as_it_is(started, edit):
    tiny.random_table(Path("table.json"))
    arguments = "randomnas+ogl", None, SETTINGS | {"data.table": "table.json"}
    bench.tune("demo", 1, *arguments, **OPTIONS)
    before = contents(Path("out"))
    edit("methods.addons.ogl.OGL.after_backward", doubled)
    with pytest.raises(UserError, match="other code"):
        bench.tune("demo", 2, *arguments, **OPTIONS)
    assert contents(Path("out")) == before


def test_auto_keeps_the_precision_in_which_the_runs_were_begun(started, monkeypatch, capsys):
    for native in ("fp32", "bf16"):
        monkeypatch.setattr(planning, "native_precision", lambda device, native=native: native)
        bench.run("demo", "randomnas", [0], SETTINGS | {"train.precision": "auto"}, **OPTIONS)
    assert (len(started), "The precision stays fp32" in capsys.readouterr().err) == (1, True)
