"""What a new user meets before any run: the version, their console's encoding, and their own files' names."""

import io
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import bench
from bench.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture
def printed(monkeypatch):
    """The bytes that a command which succeeds writes to a pipe with this encoding."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(encoding, *arguments):
        pipe = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(sys, "stdout", pipe)
            patch.setattr(sys, "argv", ["oglbench", *map(str, arguments)])
            main()
        assert stopped.value.code == 0
        return pipe.detach().getvalue()

    return call


def test_the_version_is_the_projects_and_loads_nothing_heavy():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    command = [sys.executable, "-X", "importtime", "-m", "bench.cli", "--version"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert (done.stdout, bench.__version__) == (f"oglbench {version}\n", version)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not {"torch", "numpy", "pandas"} & imported


@pytest.mark.parametrize("encoding", ["cp1252", "cp932"])
def test_the_list_is_whole_on_a_console_that_lacks_its_letters(printed, encoding):
    whole = printed("utf-8", "list").decode()
    assert "ᵀ" in whole
    assert printed(encoding, "list") == whole.encode(encoding, "backslashreplace")


def test_a_document_for_another_program_is_utf8_on_any_pipe(printed, monkeypatch):
    text = "γ ± é"
    monkeypatch.setattr("bench.reports.publish.report_document", lambda *_: None)
    monkeypatch.setattr("bench.reports.publish.publish", lambda *_: text)
    assert printed("cp1252", "report", "runs", "--format", "html") == text.encode()
    assert printed("cp1252", "report", "runs") == b"\\u03b3 \xb1 \xe9"


def import_beside(folder, file):
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text("print('the file of the user ran')")
    (folder / "script.py").write_text(f"import sys; sys.path.insert(1, {str(ROOT)!r}); import bench; bench.UserError")
    return subprocess.run([sys.executable, folder / "script.py"], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("file", ["methods.py", "methods/__init__.py", "ogl.py", "ogl/__init__.py"])
def test_a_file_that_hides_one_of_our_packages_is_named(tmp_path, file):
    done = import_beside(tmp_path, file)
    assert done.stdout == ""
    message = done.stderr.splitlines()[-1]
    assert message.startswith(f"ImportError: {tmp_path / file.partition('/')[0]} hides ogl-bench's own package")
    assert "Rename it" in message


def test_a_plain_folder_of_that_name_hides_nothing(tmp_path):
    assert import_beside(tmp_path, "methods/mine.py").returncode == 0
