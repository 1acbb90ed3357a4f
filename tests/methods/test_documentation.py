"""The manual's example runs, and its tables agree with the code."""

import re
from pathlib import Path

import pytest

import bench
from methods import AddOn, Context, Sampler
from methods.registry import load_part
from tests.methods.toy import Run, same, through_a_file
from tests.tiny import TRAINING_PARTS

DOCS = Path(__file__).parents[2] / "docs"
METHODS_PAGE, PLUG_INS_PAGE = ((DOCS / name).read_text(encoding="utf-8") for name in ("methods.md", "plugins.md"))
EXAMPLE = re.search(r"```python\n(.*?)```", PLUG_INS_PAGE, re.DOTALL)[1]
OUTSIDE_OGL = [name for name in TRAINING_PARTS if load_part(name).section != "ogl"]


@pytest.fixture
def example(tmp_path, monkeypatch):
    (tmp_path / "my_file.py").write_text(EXAMPLE)
    monkeypatch.chdir(tmp_path)
    return "my_file.py:LeastTrained+my_file.py:Centred"


def test_the_example_is_short_does_what_it_says_and_resumes(example):
    assert len(EXAMPLE.splitlines()) < 40
    run, resumed = (Run(example, seed=seed, least={"noise": 0.01}) for seed in (0, 1))
    run.train(5)
    resumed.load(through_a_file(run.state()))
    assert run.train(7) == resumed.train(7)
    assert same(run.state(), resumed.state())
    assert [row.tolist() for row in run.sampler.counts] == [[4] * 3, [6] * 2, [3] * 4]
    run.follow((2, 0, 3))
    assert run.supernet.stem.grad.sum((1, 2, 3)).abs().max() < 1e-12 < run.supernet.stem.grad.abs().max()


def test_the_example_runs_end_to_end(example):
    settings = {"train.steps": 20, "evaluation.architectures": 8, "evaluation.images": 64, "least.noise": 1}
    results = bench.run("demo", methods=[example], seeds=[0], settings=settings, out="runs", mlflow=False)
    assert results[["method", "steps"]].to_numpy().tolist() == [[example, 20]]


def test_the_reference_names_every_hook_declaration_and_field_of_the_context():
    names = {*dir(Sampler), *dir(AddOn), *dir(Context), *Context.__dataclass_fields__}
    assert [name for name in names if not name.startswith("_") and not re.search(rf"`{name}[`(]", PLUG_INS_PAGE)] == []


def test_the_table_of_settings_has_every_setting_with_its_default_and_no_other():
    rows = re.findall(r"^\| (.+?) \| `(\w+)` \| `([\w.]+)` \|", METHODS_PAGE, re.MULTILINE)
    documented = {(name, key, default) for names, key, default in rows for name in re.findall(r"\w+", names)}
    assert documented == {
        (name, key, str(default)) for name in OUTSIDE_OGL for key, default in load_part(name).part.Settings()
    }


@pytest.mark.parametrize("name", OUTSIDE_OGL)
def test_the_page_names_the_curves_of_each_method(name):
    run = Run(name if issubclass(load_part(name).part, Sampler) else f"randomnas+{name}")
    assert set(run.method.diagnostics()) == set(re.findall(rf"`({name}_\w+)`", METHODS_PAGE))
