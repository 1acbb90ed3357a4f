"""Loading plug-ins, and refusing those that cannot work."""

import re
import sys
from pathlib import Path

import pytest

from methods.errors import UserError
from methods.registry import known_parts, load_method, load_part
from methods.samplers.gdas import GDAS

PLUG_IN = """
from methods import AddOn, Sampler, Settings, setting

class Mine(Sampler):
    def draw(self):
        return [(0, 0, 0)]

    def pick(self, judge):
        return (0, 0, 0)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory and an import path, with the plug-in in `my_methods.py`."""
    (tmp_path / "my_methods.py").write_text(PLUG_IN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("my_methods", None)
    known_parts.cache_clear()


def install(folder, **entry_points):
    metadata = folder / "my_methods-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-methods\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entry_points.items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[oglbench.methods]", *lines]))
    known_parts.cache_clear()


def test_a_file_a_module_and_an_entry_point_load_the_same_source(folder):
    install(folder, Mine="my_methods:Mine")
    names = ["my_methods.py:Mine", "my_methods:Mine", "mine"]
    loaded = [load_part(name) for name in names]
    assert [(each.name, each.section, each.part.__name__) for each in loaded] == [(n, "mine", "Mine") for n in names]
    assert len({each.source for each in loaded} - {None}) == 1


def test_an_entry_point_cannot_replace_a_built_in_method(folder):
    install(folder, gdas="my_methods:Mine")
    assert (load_part("gdas").part, load_part("gdas").source) == (GDAS, None)


def test_a_broken_entry_point_is_refused_and_harms_no_other(folder):
    install(folder, broken="not_installed:Mine", mine="my_methods:Mine")
    with pytest.raises(UserError, match=r"'broken' cannot be loaded.*not_installed"):
        load_part("broken")
    assert load_part("mine").part.__name__ == "Mine"


def test_a_file_is_shown_without_its_folder_and_found_again_from_anywhere(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    loaded = load_part("my_methods.py:Mine", Path(folder.name))
    monkeypatch.chdir(folder.anchor)
    assert loaded.name == "my_methods.py:Mine"
    assert load_part(loaded.locator) == loaded


def test_an_edit_takes_effect_at_once_and_changes_the_digest_but_a_move_does_not(folder):
    before = load_part("my_methods.py:Mine")
    (folder / "moved.py").write_text(PLUG_IN)
    (folder / "my_methods.py").write_text(PLUG_IN.replace("(0, 0, 0)", "(0, 0, 1)"))
    after = load_part("my_methods.py:Mine")
    assert after.part.draw(None) == [(0, 0, 1)]
    assert after.source != before.source == load_part("moved.py:Mine").source


def test_the_digest_covers_the_file_of_a_base_class(folder):
    (folder / "child.py").write_text("from my_methods import Mine\nclass Child(Mine): ...")
    before = load_part("child.py:Child").source
    (folder / "my_methods.py").write_text(PLUG_IN + "EDITED = True")
    assert load_part("child.py:Child").source != before


def test_parts_compose_in_the_order_written_whatever_the_case_and_spaces(folder):
    assert [part.name for part in load_method(" GDAS + wpl+OGL")] == ["gdas", "wpl", "ogl"]
    assert [part.section for part in load_method("my_methods.py:Mine+ogl-guard")] == ["mine", "ogl"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def broken(:", "SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        ("raise SystemExit(0)", "SystemExit"),
        ("class Bat(Mine): ...", "Did you mean 'Bat'?"),
        ("Bad = 3", "must be a subclass of methods.Sampler, methods.AddOn or"),
        ("class Bad: ...", "must be a subclass of methods.Sampler, methods.AddOn or"),
        ("class Bad(Sampler): ...", "must define draw and pick"),
        ("class Bad(Mine): Settings = dict", "must be a subclass of methods.Settings"),
        ("class Bad(Mine):\n class Settings(Settings): rate: float", "rate: Field required"),
        ("class Bad(Mine):\n class Settings(Settings): rate: float = setting(0, gt=0)", "rate: Input should be"),
        ("class Bad(Mine):\n class Settings(Settings): T: float = 1", "lower case, not 'T'"),
        ("class Bad(Mine): section = 'Heat'", "lower case, not 'Heat'"),
        ("class Bad(Mine):\n def __init__(self): ...", "setup()"),
        ("class Bad(Mine): trains = 'paths'", "must set trains"),
        ("class Bad(AddOn): suits = 'one path'", "must set suits"),
    ],
)
def test_a_plug_in_that_breaks_the_contract_is_refused_by_name(folder, source, cause):
    (folder / "bad.py").write_text(PLUG_IN + source)
    with pytest.raises(UserError, match=rf"'bad\.py:Bad'.*{re.escape(cause)}"):
        load_part("bad.py:Bad")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("gdsa", "no method 'gdsa'. Did you mean 'gdas'?"),
        ("gdas+", "no method ''. Choose from: accuracy,"),
        ("missing.py:Mine", "'missing.py:Mine' cannot be loaded: FileNotFoundError"),
        ("missing:Mine", "'missing:Mine' cannot be loaded: ModuleNotFoundError"),
        ("my_methods.py", "as in 'my_methods.py:MyMethod'"),
        ("ogl+gdas", "'ogl' is an add-on"),
        ("gdas+spos", "'gdas' and 'spos' are both samplers"),
        ("gdas+ogl+ogl-guard", "'ogl' and 'ogl-guard' both own the settings 'ogl.*'"),
        ("spos+wpl+wpl", "'wpl' and 'wpl' both own"),
        *[(f"{name}+nsas", f"'nsas' has no meaning on '{name}'") for name in ("darts", "darts2", "drnas")],
        *[(f"{name}+dynas", f"'dynas' has no meaning on '{name}'") for name in ("darts", "drnas")],
    ],
)
def test_a_name_or_pair_without_meaning_is_refused(folder, method, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_method(method)
