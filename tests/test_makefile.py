"""The install rule, in a copy of the project, with a stand-in for pip and for each Python."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHON = """#!{executable} -S
import os, pathlib, shutil, sys, types
sys.version_info, arguments = {version}, sys.argv[1:]
if arguments[0] == "--version":
    print("Python %d.%d.%d" % sys.version_info)
elif arguments[0] == "-c":
    sys.modules["pip"] = None if os.path.exists(".venv/no-pip") else types.ModuleType("pip")
    exec(arguments[1])
elif arguments[1] == "venv":
    if "--clear" in arguments:
        shutil.rmtree(".venv", ignore_errors=True)
    os.makedirs(".venv/bin", exist_ok=True)
    if not os.path.exists(".venv/bin/python"):  # as the real one, it keeps an interpreter that is there
        os.symlink(os.path.abspath(__file__), ".venv/bin/python")
elif sys.version_info < (3, 14, 0) or os.path.exists(".venv/no-pip"):
    sys.exit("pip failed")
else:
    print("pip ran:", *arguments[2:])
    pathlib.Path(".venv/bin/oglbench").write_text("#!/bin/sh\\necho oglbench ran: $*")
    os.chmod(".venv/bin/oglbench", 0o755)
"""


@pytest.fixture
def demo(tmp_path):
    if not shutil.which("make"):
        pytest.skip("needs make")
    for name in ("Makefile", "pyproject.toml", "requirements.lock", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    for name, version in {"old": (3, 10, 13), "nearly": (3, 13, 9), "new": (3, 14, 0)}.items():
        (tmp_path / name).write_text(PYTHON.format(executable=sys.executable, version=version))
        (tmp_path / name).chmod(0o755)

    def run(python, *arguments):
        command = ["make", "demo", f"PYTHON=./{python}", *arguments]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("python", "found"), [("old", "3.10.13"), ("nearly", "3.13.9"), ("absent", "absent")])
def test_an_old_python_is_named_and_a_newer_one_then_works(demo, tmp_path, python, found):
    first = demo(python)
    assert first.returncode and not (tmp_path / ".venv").exists()
    assert all(text in first.stderr for text in ("Python 3.14 or newer", found, "make demo PYTHON="))
    assert "oglbench ran: run demo" in demo("new").stdout


@pytest.mark.parametrize(("python", "defect"), [("old", "too-old"), ("new", "no-pip")])
def test_what_a_failed_try_left_is_replaced(demo, tmp_path, python, defect):
    subprocess.run([f"./{python}", "-m", "venv", ".venv"], cwd=tmp_path, check=True)
    (tmp_path / ".venv" / defect).touch()
    assert "oglbench ran: run demo" in demo("new").stdout


def test_an_update_keeps_the_packages_whichever_python_is_the_default(demo, tmp_path):
    demo("new")
    (tmp_path / ".venv/torch").touch()
    os.utime(tmp_path / ".venv/installed", (0, 0))
    assert "pip ran" in demo("old").stdout
    assert (tmp_path / ".venv/torch").exists()


def test_the_size_is_announced_and_pip_shows_its_progress(demo):
    before, _, after = demo("new").stdout.partition("pip ran:")
    assert "gigabytes" in before and "TORCH_INDEX=" in before
    assert "--editable" in after and "--quiet" not in after


def test_another_build_of_torch_is_installed_first(demo):
    first, second = (line for line in demo("new", "TORCH_INDEX=builds").stdout.splitlines() if "pip ran" in line)
    assert first.endswith("--index-url builds torch") and second.endswith("--editable .")


def test_the_lock_satisfies_every_floor_and_no_floor_admits_a_version_that_fails():
    locked = dict(
        line.split("==") for line in (ROOT / "requirements.lock").read_text().lower().replace("_", "-").split()
    )
    floors = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
    assert all(locked[name] in floor for name, floor in floors.items())
    assert "0.17.5" not in floors["typer"] and "1.26.20" not in floors["urllib3"]
