"""The tutorial runs as it is written, and the manual's links and reference hold."""

import inspect
import re
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

import bench
from bench.cli import app
from bench.jobs import ranking
from bench.jobs.job import Job
from bench.jobs.scored import scored_architectures
from bench.running.local import LocalPool

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture
def cut_short(monkeypatch, in_process):
    """Two steps, and few architectures and images. The runs keep their experiment's settings and identity."""
    # Runs start in threads, and the end of one would undo the patches of another.
    one_at_a_time = threading.Lock()
    launch, new_trainer, scorer = LocalPool.launch, Job.new_trainer, Job.scorer

    def shorter(job, settings, *rest):
        return new_trainer(job, settings.model_copy(update={"steps": 2}), *rest)

    def launch_short(*given):
        with one_at_a_time, monkeypatch.context() as patch:
            patch.setattr(Job, "new_trainer", shorter)
            patch.setattr(Job, "scorer", lambda job, supernet, images: scorer(job, supernet, 8))
            patch.setattr(ranking, "scored_architectures", lambda *given: scored_architectures(*given)[:20])
            return launch(*given)

    monkeypatch.setattr(LocalPool, "launch", launch_short)


def test_the_tutorial_ends_in_a_table_with_our_rows_and_the_readers(real_data, workplace, cut_short):
    page, printed = read("docs/tutorial.md"), ""
    for block in re.finditer(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        kind, text = block.groups()
        if kind in ("python", "latex"):
            Path(re.findall(r"`(\w+\.\w+)`:", page[: block.start()])[-1]).write_text(text, encoding="utf-8")
        elif kind == "text":
            assert first_cells(text) <= first_cells(printed)
        elif text.startswith("oglbench"):
            printed = CliRunner().invoke(app, shlex.split(text.replace("\\\n", ""))[1:], catch_exceptions=False).stdout
        elif shutil.which("pdflatex"):
            subprocess.run(text, shell=True, check=True, stdin=subprocess.DEVNULL, capture_output=True)
            assert "undefined" not in Path("main.log").read_text(encoding="latin1")
    rows = re.findall(r"^(\w+).*?& (\d+) &", Path("paper/tables/ranking.tex").read_text(), re.MULTILINE)
    assert [name for name, _ in rows] == ["RandomNAS", "OGL", "Smoothing"]
    assert rows[-1][1] == "3"
    assert re.search(r"cite\{(\w+)\}", page)[1] in Path("paper/leaderboard.bib").read_text(encoding="utf-8")


def first_cells(text):
    return set(re.findall(r"^\| ([^-].*?) +\|", text, re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings], target


def test_the_python_reference_has_each_function_with_its_arguments():
    page = read("docs/python.md")
    for name in bench.__all__:
        if inspect.isfunction(found := getattr(bench, name)):
            arguments = [re.split("[:=]", str(each))[0] for each in inspect.signature(found).parameters.values()]
            assert f"`bench.{name}({', '.join(arguments)})`" in page
        else:
            assert f"`bench.{name}`" in page
