import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bench.cli import app

ROOT = Path(__file__).parents[1]
PUBLISHED = sorted(ROOT.glob("results/*/*.md"))
OPTIONS = dict(re.findall(r"call report,([\w-]+),?(.*)\)", (ROOT / "Makefile").read_text()))


@pytest.mark.parametrize("table", PUBLISHED, ids=lambda table: table.parent.name)
def test_a_published_table_is_what_its_records_give(table, tmp_path):
    folder = table.parent
    CliRunner().invoke(app, ["report", str(folder), "--out", str(tmp_path), *OPTIONS[folder.name].split()])
    assert (tmp_path / table.name).read_text() == table.read_text()
    assert {file.name for file in tmp_path.glob("*.png")} == {file.name for file in folder.glob("*.png")}


def test_each_interval_in_the_readme_and_the_results_page_stands_in_a_published_table():
    tables = " ".join(table.read_text() for table in PUBLISHED)
    for page in ("README.md", "docs/results.md"):
        quoted = re.findall(r"[-+]?[\d.]+ ± [\d.]*\d", (ROOT / page).read_text())
        assert quoted
        assert [figure for figure in quoted if figure not in tables] == []


def test_the_guard_was_chosen_on_other_seeds_than_it_is_reported_on():
    chosen_on, reported_on = (
        {json.loads(file.read_text())["seed"] for file in ROOT.glob(f"results/{name}/*/result.json")}
        for name in ("guard-choice", "forgetting")
    )
    assert chosen_on and reported_on and not chosen_on & reported_on
