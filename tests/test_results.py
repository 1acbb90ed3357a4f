import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bench.cli import app

ROOT = Path(__file__).parents[1]
PUBLISHED = sorted(ROOT.glob("results/*/*.md"))
ARGUMENTS = dict(re.findall(r"call report,([\w-]+),(.*)\)", (ROOT / "Makefile").read_text()))


def records(name):
    return [json.loads(file.read_text()) for file in ROOT.glob(f"results/{name}/*/result.json")]


@pytest.mark.parametrize("table", PUBLISHED, ids=lambda table: table.parent.name)
def test_a_published_table_is_what_its_records_give(table, tmp_path):
    folder = table.parent
    arguments = [str(each) for word in ARGUMENTS[folder.name].split() for each in [*ROOT.glob(word)] or [word]]
    CliRunner().invoke(app, ["report", "--out", str(tmp_path), *arguments])
    assert (tmp_path / table.name).read_text() == table.read_text()
    assert {file.name for file in tmp_path.glob("*.png")} == {file.name for file in folder.glob("*.png")}


def test_each_interval_in_the_readme_and_the_results_page_stands_in_a_published_table():
    tables = " ".join(table.read_text() for table in PUBLISHED)
    for page in ("README.md", "docs/results.md"):
        quoted = re.findall(r"[-+]?[\d.]+ ± [\d.]*\d", (ROOT / page).read_text())
        assert quoted
        assert [figure for figure in quoted if figure not in tables] == []


@pytest.mark.parametrize("names", [("guard-choice", "forgetting"), ("tuning", "tuned")])
def test_settings_were_chosen_on_other_seeds_than_they_are_reported_on(names):
    chosen_on, reported_on = ({run["seed"] for run in records(name)} for name in names)
    assert chosen_on and reported_on and not chosen_on & reported_on


def test_each_tuned_run_has_the_settings_of_its_methods_best_trial():
    trials, confirmations = records("tuning"), records("tuned")
    assert {run["method"] for run in confirmations} == {trial["method"] for trial in trials}
    for run in confirmations:
        own = [trial for trial in trials if trial["method"] == run["method"]]
        best = max(own, key=lambda trial: trial["metrics"]["valid_kendall_tau"] or -1)
        assert run["tuning_trials"] == len(own) == len(trials) / 3
        assert run["config"] == best["config"] | {"evaluation": best["config"]["evaluation"] | {"split": "reporting"}}
