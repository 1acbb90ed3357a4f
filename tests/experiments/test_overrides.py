from pathlib import Path

import pytest

from bench.experiments.experiment import load_experiment
from bench.experiments.plan import Planner
from methods.errors import UserError
from tests.tiny import TINY

pytestmark = pytest.mark.usefixtures("no_miniatures")

MINE = """
from methods.samplers.randomnas import RandomNAS
class Mine(RandomNAS):
    class Settings(RandomNAS.Settings):
        own: int = 0
class Other(RandomNAS): ...
"""


@pytest.fixture
def rates(workplace):
    Path("study/sub").mkdir(parents=True)
    Path("study/sub/mine.py").write_text(MINE)

    def plan(listed, table, methods=None, more=""):
        text = f'extends = "demo"\nmethods = {listed}\n[overrides."{table}"]\ntrain.lr = 0.5\n{more}'
        Path("study/file.toml").write_text(text)
        specs = Planner("cpu").plan(load_experiment("study/file.toml").updated(methods, [0], TINY))
        return [spec.config["train"]["lr"] for spec in specs]

    return plan


@pytest.mark.parametrize(
    "table",
    [
        "sub/mine.py:Mine",
        "./sub/mine.py:Mine",
        "mine.py:Mine",
        "MINE.py:mine",
        "study.sub.mine:Mine",
        "sub/mine.py:Mine + OGL",
    ],
)
def test_a_plug_in_in_a_subfolder_gets_its_overrides_by_any_of_its_names(rates, table):
    assert rates(["randomnas", "sub/mine.py:Mine+ogl"], table, more="mine.own = 1") == [0.2, 0.5]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("sub/mine.py:Mien", "Did you mean 'Mine'"),
        ("sub/mien.py:Mine", "cannot be loaded"),
        ("mien.py:Mine", "cannot be loaded"),
        ("mien:Mine", "cannot be loaded"),
        ("randomnas+wpl+ogl", "another order"),
        ("ogl+wpl", "is an add-on"),
    ],
)
def test_a_table_that_would_miss_its_method_is_refused(rates, table, message):
    with pytest.raises(UserError, match=message):
        rates(["sub/mine.py:Mine", "randomnas+ogl+wpl"], table)


def test_tables_of_other_methods_stay_allowed(rates):
    both = ["randomnas+ogl+wpl", "randomnas+wpl+ogl"]
    assert rates(both, both[1]) == [0.2, 0.5]
    assert rates(both, both[1], methods=both[0]) == [0.2]
    assert rates(["sub/mine.py:Mine"], "sub/mine.py:Other") == [0.2]
    assert rates(["sub/mine.py:Mine"], "sub/mine.py:Mine", methods="randomnas", more="mine.own = 1") == [0.2]
    assert rates(["elsewhere/absent.py:Mine"], "absent.py:Mine", methods="randomnas") == [0.2]
