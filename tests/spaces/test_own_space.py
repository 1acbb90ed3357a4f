import json
import re
import shlex
from importlib.metadata import EntryPoint
from pathlib import Path

import pandas as pd
import pytest
import torch
from scipy.stats import kendalltau
from typer.testing import CliRunner

import bench
from bench.cli import app
from bench.spaces import registry
from bench.spaces.space import Shape
from methods.errors import UserError
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_miniatures")

PAGE = (Path(__file__).parents[2] / "docs" / "spaces.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
OWN = {"space.name": "my_space.py:Chain"}


@pytest.fixture
def write(workplace):
    def written(old="", new="", more=""):
        assert old in EXAMPLE
        Path("my_space.py").write_text(EXAMPLE.replace(old, new) + more)

    written()
    return written


def test_the_example_runs_through_truth_and_a_ranked_run(write, in_process):
    assert len(EXAMPLE.splitlines()) < 60
    short = tiny.TINY | {
        "data.table": "auto",
        "truth.steps": 20,
        "evaluation.score": "loss",
        "evaluation.architectures": 20,
    }
    options = [word for key, value in short.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    for line in re.findall(r"^oglbench (.*my_space.*)", PAGE, re.MULTILINE):
        done = CliRunner().invoke(app, [*shlex.split(line), *options, "--seeds", "0", "--jobs", "1", "--no-mlflow"])
        assert done.exit_code == 0, done.output
    assert "in my_space.py:Chain" in done.stdout
    (folder,) = Path("runs/demo").glob("gdas+ogl-*")
    scores, table = pd.read_csv(folder / "scores.csv"), json.loads(Path("runs/demo-truth/table.json").read_text())
    expected = kendalltau(scores.score, [table["rows"][each]["0"][1] for each in scores.arch]).statistic
    Path("my_space.py").rename("gone.py")
    assert bench.report("runs/demo").set_index("label").kendall_tau["gdas+ogl"] == pytest.approx(expected)
    Path("gone.py").rename("my_space.py")
    assert bench.score(folder / "scores.csv", "digits", space=OWN["space.name"]).kendall_tau[0] == pytest.approx(
        expected
    )
    assert bench.export(folder, "pick.pt2")["weights"] == "inherited from the supernet"
    write("nn.ReLU()", "nn.Tanh()")
    assert tiny.plan(changes=OWN | {"data.table": "auto"})[0].table is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(Space)", "", "subclass of bench.Space"),
        ("def build", "def make", "must define build"),
        ('[["skip", "conv1", "conv3"]] * 4', '["skip", "conv1"]', "list of names for each edge"),
        ('"conv1"', '"SKIP"', "distinct names"),
        ('"conv1"', '"=a|b"', "distinct names"),
        ("range(4)", "range(3)", "no module from choose.. for edge 3"),
        ("range(4)", "range(5)", "edges are 0 to 3"),
        ("nn.Identity(), ", "", "has 3 operations, and choose.. got 2"),
        ("conv(width, width, 3)", "conv(width, 2 * width, 3)", "running .*conv3"),
        ("shape.classes", "7", "logits of the shape"),
        ("shape.image_channels", "3", "images of 1 x 16 x 16"),
        ("return nn.Sequential(conv(shape", "return (conv(shape", "must return an nn.Module"),
        ("from torch", "import sys; sys.exit(0)\nfrom torch", "cannot be loaded"),
    ],
)
def test_a_broken_space_is_refused_by_name(write, old, new, message):
    write(old, new)
    with pytest.raises(UserError, match=f"my_space.py:Chain.*{message}"):
        tiny.plan(changes=OWN)


def test_its_identity_follows_its_code_and_not_its_place(write):
    (first,) = tiny.plan(changes=OWN)
    Path("elsewhere").mkdir()
    Path("elsewhere/my_space.py").write_text(f"# Moved.\n{EXAMPLE}")
    assert tiny.plan(changes={"space.name": "elsewhere/my_space.py:Chain"})[0].id == first.id
    write("nn.ReLU()", "nn.Tanh()")
    (edited,) = tiny.plan(changes=OWN)
    assert not {edited.id, edited.protocol, edited.training_id} & {first.id, first.protocol, first.training_id}


def test_a_module_or_an_entry_point_names_it_too(write, monkeypatch):
    points = [EntryPoint("chain", "my_space:Chain", registry.ENTRY_POINTS)]
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    monkeypatch.setattr(registry, "known_spaces", registry.known_spaces.__wrapped__)
    for name in ("my_space:Chain", "Chain"):
        assert bench.network("conv3|skip|SKIP|conv1", name)(torch.zeros(2, 3, 32, 32)).shape == (2, 10)
    with pytest.raises(UserError, match="Did you mean 'macro'"):
        tiny.plan(changes={"space.name": "marco"})


def test_its_own_text_wins_over_the_numbers_of_operations(write):
    write('[["skip", "conv1", "conv3"]] * 4', '[["1", "0", "2"]]')
    assert registry.load_space(OWN["space.name"]).read("1") == (0,)


def test_a_space_too_large_to_list_is_sampled(write, tmp_path):
    write("4", "40")
    result, folder = tiny.run(tmp_path, "spos", OWN | {"spos.generations": 2, "spos.population": 3, "train.steps": 2})
    assert (result["status"], pd.read_csv(folder / "scores.csv").arch.nunique()) == ("finished", 8)
    for method, changes, message in [
        ("randomnas+exhaustive", {}, "'exhaustive' has no meaning"),
        ("randomnas", {"evaluation.architectures": "all"}, "At most 200,000"),
        ("randomnas", {"evaluation.score": "smoothed"}, "too large"),
    ]:
        with pytest.raises(UserError, match=message):
            tiny.plan(method, OWN | changes)


def test_an_operation_that_works_in_place_leaves_the_others_their_input(write):
    write(
        "nn.Identity(), conv(width, width, 1), conv(width, width, 3)",
        "nn.Hardtanh(0, 0.1, inplace=True), nn.Identity(), nn.Tanh()",
    )
    supernet, images = registry.load_space(OWN["space.name"]).supernet(Shape(2)), torch.rand(4, 3, 8, 8)
    with torch.no_grad():
        torch.testing.assert_close(supernet(images, torch.eye(3)[[1] * 4]), supernet(images, (1,) * 4))


def test_dropout_and_a_view_work_and_measuring_changes_nothing(write, tmp_path):
    flat = "\nclass Flat(nn.Module):\n    def forward(self, x):\n        return x.view(len(x), -1)\n"
    write(
        "nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width,", "Flat(), nn.Dropout(), nn.Linear(64 * width,", flat
    )
    on, off = (tiny.run(tmp_path, "randomnas", OWN | {"monitor.enabled": flag})[1] for flag in (True, False))
    assert torch.equal(tiny.weights(on), tiny.weights(off))
    assert (on / "scores.csv").read_text() == (off / "scores.csv").read_text()
