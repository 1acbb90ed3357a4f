import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from bench.spaces.registry import BUILT_IN as SPACES
from methods.registry import BUILT_IN

ROOT = Path(__file__).parents[1]


def nodes(package):
    return [node for file in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]


def imported(package):
    names = [alias.name for node in nodes(package) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes(package) if isinstance(node, ast.ImportFrom)]
    return {name for name in names if name.partition(".")[0] not in {*sys.stdlib_module_names, package}}


def test_imports_point_one_way():
    assert {name.partition(".")[0] for name in imported("ogl")} == {"torch"}
    assert {name.partition(".")[0] for name in imported("methods")} == {"numpy", "ogl", "pydantic", "torch"}


def test_the_folders_of_the_harness_form_no_cycle():
    uses = {}
    for file in (ROOT / "bench").rglob("*.py"):
        folder = file.relative_to(ROOT / "bench").parts[0].removesuffix(".py")
        names = [node.module for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
        uses.setdefault(folder, set()).update({name.split(".")[1] for name in names if name.startswith("bench.")})
        uses[folder].discard(folder)
    TopologicalSorter(uses).prepare()
    assert uses["runs"] == {"files"}


def test_only_its_own_folder_knows_a_built_in_space():
    words = {"nb201": "nor_conv|~0", "macro": "mb3_k3|mb6_k5", "darts": "sep_conv|dil_conv|normal_concat"}
    assert words.keys() == SPACES.keys()
    for name, pattern in words.items():
        sources = (file for package in ("bench", "methods", "ogl") for file in (ROOT / package).rglob("*.py"))
        outside = [file for file in sources if file.parent != ROOT / "bench" / "spaces" / name]
        assert [
            file for file in outside if re.search(rf"{pattern}|(from|import) bench.spaces.{name}", file.read_text())
        ] == []


def test_the_harness_imports_no_method():
    modules = {target.partition(":")[0] for target in BUILT_IN.values()}
    assert "methods.contract" in imported("bench")
    assert not modules & imported("bench")


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("bench.cli", {"torch", "pandas", "numpy"}), ("bench.running.execute", {"mlflow", "optuna", "pandas"})],
)
def test_light_entry_points_stay_light(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not unwanted & set(loaded)
