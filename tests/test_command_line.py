import json
import subprocess
import sys

import numpy as np
import pytest

import bench
from bench.cli import main
from methods.registry import BUILT_IN
from tests.tiny import TINY

SET_TINY = [f"--set={key}={value}" for key, value in TINY.items() if key != "data.table"]
ONE_RUN = ["run", "demo", "--methods=randomnas", "--seeds=0", "--device=cpu", "--no-mlflow", *SET_TINY]

POISON = """
from methods import AddOn

class Poison(AddOn):
    def after_backward(self, step):
        print("a plug-in's print must not reach the JSON")
        for weight in self.context.supernet.parameters():
            if weight.grad is not None:
                weight.grad.fill_(float("nan"))
"""


@pytest.fixture
def oglbench(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["oglbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return call


def test_a_run_on_the_tuning_fifth_ends_with_its_trials(oglbench, in_process, tmp_path):
    code, printed, _ = oglbench(*ONE_RUN, "--set=evaluation.split=tuning")
    (record,) = (json.loads(file.read_text()) for file in tmp_path.glob("runs/demo/*/result.json"))
    assert code == 0 and f"{record['metrics']['valid_kendall_tau']:.3f}" in printed
    assert [file.name for file in tmp_path.glob("runs/demo/*.md")] == ["effects.md"]


def test_a_nan_fails_its_run_and_the_others_reach_the_leaderboard(tmp_path):
    (tmp_path / "poison.py").write_text(POISON)
    arguments = ["run", "demo", "--methods=randomnas+poison.py:Poison,randomnas", "--seeds=0", "--no-mlflow", "--json"]
    command = [sys.executable, "-m", "bench.cli", *arguments, *SET_TINY]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    failed, finished = json.loads(done.stdout)["runs"]
    assert (failed["status"], finished["status"]) == ("failed", "finished")
    assert "nan" in failed["error"]
    leaderboard = (tmp_path / "runs/demo/leaderboard.md").read_text()
    assert f"{finished['metrics']['kendall_tau']:.3f}" in leaderboard
    assert all(
        words in leaderboard for words in ("failed", "NAS-Bench-201", "oglbench run standard", "parameter count")
    )
    assert list((tmp_path / "runs/demo").glob("*.png"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quik"], "Did you mean 'quick'"),
        (["run", "demo", "--methods", "gdass"], "Did you mean 'gdas'"),
        (["run", "demo", "--set", "train.lr=-1"], "greater than 0"),
        (["run", "demo", "--jobs", "0"], "1 or more"),
        (["run", "demo", "--device", "gpu"], "not a device"),
        (["forget", "demo", "--methods", "darts"], "chooses its own"),
        (["query", "|conv~0|"], "not an architecture"),
        (["report", "nowhere"], "does not exist"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(oglbench, tmp_path, arguments, message):
    status, output, errors = oglbench(*arguments)
    assert (status, output) == (2, "")
    assert message in errors
    assert not list(tmp_path.iterdir())


def test_an_exit_while_a_plug_ins_settings_are_checked_is_an_error(oglbench, tmp_path):
    source = "import sys, methods\nclass Leaves(methods.AddOn):\n class Settings(methods.Settings):\n"
    (tmp_path / "leaves.py").write_text(source + "  def model_post_init(self, context): sys.exit()")
    status, _, errors = oglbench("run", "demo", "--methods=randomnas+leaves.py:Leaves")
    assert (status, "sys.exit" in errors) == (2, True)


def test_a_run_shows_the_classes_and_counts_that_it_read(oglbench, in_process):
    np.savez("mine.npz", x=np.random.default_rng(0).integers(256, size=(200, 8, 8, 3)), y=np.arange(200) % 2)
    status, _, errors = oglbench(*ONE_RUN, "--set=data.name=mine.npz")
    assert status == 0
    assert "Read 2 classes: 0 (100), 1 (100).\nImages: 120 train, 40 valid, 40 test." in errors


def test_list_shows_each_method_and_setting(oglbench):
    listed = json.loads(oglbench("list", "--json")[1])
    assert listed["methods"].keys() == BUILT_IN.keys()
    assert all(method["rule"] and method["passes"] for method in listed["methods"].values())
    assert all(about["description"] for about in listed["settings"].values())
    assert listed["settings"]["ogl.rank"]["default"] == 8
    text = oglbench("list")[1]
    assert all(name in text for group in listed.values() for name in group)


def test_query_gives_the_tables_known_optimum(oglbench, real_data):
    best = "|nor_conv_3x3~0|+|nor_conv_3x3~0|nor_conv_3x3~1|+|skip_connect~0|nor_conv_3x3~1|nor_conv_1x1~2|"
    found = json.loads(oglbench("query", best, "--json")[1])
    assert list(found) == ["cifar10", "cifar100", "imagenet16"]
    assert found["cifar10"]["test"] == pytest.approx(94.373, abs=1e-3)
    assert bench.query(best).to_dict("index") == found


def test_own_images_get_a_table_that_runs_then_use(oglbench, tmp_path):
    labels = np.arange(200) % 2
    images = np.random.default_rng(0).integers(100, size=(200, 8, 8, 3)) + 150 * labels[:, None, None, None]
    np.savez("mine.npz", images=images.astype(np.uint8), labels=labels)
    settings = TINY | {"data.name": "mine.npz", "data.table": "auto", "truth.architectures": 5, "truth.steps": 20}
    rows = bench.truth("demo", seeds=[0], settings=settings, mlflow=False)
    assert len(rows) == 5
    assert rows.test.max() > 90
    found = json.loads(oglbench("query", rows.arch[0], "--dataset", "mine.npz", "--json")[1])
    assert found["custom"]["test"] == pytest.approx(rows.test[0], abs=1e-3)
    (run,) = bench.run("demo", "randomnas", [0], settings, mlflow=False).itertuples()
    assert (run.status, run.architectures) == ("finished", 5)
    assert run.selected in set(rows.arch)
    assert "randomnas" in bench.report("runs/demo").to_string()
