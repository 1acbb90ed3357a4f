import gzip
import json
import re
import runpy
from functools import cache
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from bench.cli import app
from bench.reports import metrics
from bench.reports.published import SHIPPED
from bench.reports.records import load_runs
from bench.reports.shipping import summaries
from tests.claims import FIGURE, Checker, Published, tables

ROOT = Path(__file__).parents[1]
PUBLISHED = sorted(ROOT.glob("results/*/*.md"))
MAKEFILE = (ROOT / "Makefile").read_text()
ARGUMENTS = dict(re.findall(r"call report,([\w-]+),(.*)\)", MAKEFILE))
PAGES = ("README.md", "docs/results.md")


def records(name):
    return [json.loads(file.read_text()) for file in ROOT.glob(f"results/{name}/*/result.json")]


def arguments(table):
    return [str(each) for word in ARGUMENTS[table.parent.name].split() for each in [*ROOT.glob(word)] or [word]]


@cache
def rebuilt(table):
    """The text, the names of the figures, and the rows that the records give today."""
    with TemporaryDirectory() as out, patch("bench.reports.formats.image", return_value=b""):
        done = CliRunner().invoke(app, ["report", "--json", "--out", out, *arguments(table)], catch_exceptions=False)
        figures = {file.name for file in Path(out).glob("*.png")}
        return (Path(out) / table.name).read_text(), figures, json.loads(done.stdout)


def published_rows(table):
    text, _, rows = rebuilt(table)
    # One run is enough for the titles of its metrics.
    run = next(file.parent for word in arguments(table) for file in Path(word).glob("**/result.json"))
    titles = {"seeds": "seeds"}
    for metric in metrics.recorded(load_runs([run]).runs):
        titles |= {metric.title.lower(): metric.key, metric.key.replace("_", " "): metric.key}
    yield from (Published(table.parent.name, values, titles) for values in rows)
    # The correlations are the one table whose rows are not methods.
    for name, _, figure in (row for header, *body in tables(text) if header[0] == "Forgetting" for row in body):
        mean, margin = (float(number or "nan") for number in FIGURE.match(figure).groups())
        yield Published(table.parent.name, {"method": name, "label": name, "value": mean, "value_high": mean + margin})


@pytest.fixture(scope="module")
def checker():
    return Checker([row for table in PUBLISHED for row in published_rows(table)])


def claims(checker, page):
    """Each table of the page, with the positions of its rows that have a figure to check."""
    for header, *rows in tables((ROOT / page).read_text()):
        checked = [
            position
            for position, row in enumerate(rows, start=1)
            if any(checker.figures(header[0], row[0], *pair) for pair in zip(header[1:], row[1:], strict=True))
        ]
        yield [header, *rows], checked


@pytest.mark.parametrize("table", PUBLISHED, ids=lambda table: table.parent.name)
def test_a_published_table_is_what_its_records_give(table):
    text, figures, _ = rebuilt(table)
    assert text == table.read_text()
    assert figures == {file.name for file in table.parent.glob("*.png")}


def test_the_package_ships_what_the_records_give():
    folders = [ROOT / "results" / name for name in re.search(r"^SHIPPED := (.*)", MAKEFILE, re.MULTILINE)[1].split()]
    is_current = gzip.decompress(SHIPPED.read_bytes()) == summaries(folders)
    assert is_current, "Run `make results`."


@pytest.mark.parametrize("page", PAGES)
def test_each_figure_of_a_table_is_that_of_its_row_and_column(checker, page):
    found = list(claims(checker, page))
    assert any(checked for _, checked in found)
    assert [fault for table, _ in found for fault in checker.faults(table)] == []


@pytest.mark.parametrize("page", PAGES)
def test_any_two_rows_that_swap_their_names_are_noticed(checker, page):
    swaps, unnoticed = 0, []
    for table, checked in claims(checker, page):
        for first, second in combinations((table[position] for position in checked), 2):
            if first[1:] != second[1:] and any(checker.names(table[0][0], row[0]) for row in (first, second)):
                swaps += 1
                if not checker.faults([table[0], [first[0], *second[1:]], [second[0], *first[1:]]]):
                    unnoticed.append((first[0], second[0]))
    assert (swaps > 0, unnoticed) == (True, [])


def test_no_table_has_two_rows_without_a_name(checker):
    """A swap of two such rows could not be noticed."""
    unnamed = [
        [table[position][0] for position in checked if not checker.names(table[0][0], table[position][0])]
        for page in PAGES
        for table, checked in claims(checker, page)
    ]
    assert [names for names in unnamed if len(names) > 1] == []


def test_each_interval_in_the_readme_and_the_results_page_stands_in_a_published_table():
    published = " ".join(table.read_text() for table in PUBLISHED)
    for page in PAGES:
        quoted = re.findall(r"[-+]?[\d.]+ ± [\d.]*\d", (ROOT / page).read_text())
        assert quoted
        assert [figure for figure in quoted if figure not in published] == []


def test_the_parts_of_frontier_are_what_its_scores_give(real_data, capsys):
    runpy.run_path(ROOT / "results/frontier/parts.py", run_name="__main__")
    table = capsys.readouterr().out
    assert (table.count("\n"), table in (ROOT / "docs/results.md").read_text()) == (16, True)


@pytest.mark.parametrize(
    "names",
    [
        ("guard-choice", "forgetting"),
        ("forgetting-choice", "forgetting"),
        ("tuning", "tuned"),
        ("frontier-choice", "frontier"),
    ],
)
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
