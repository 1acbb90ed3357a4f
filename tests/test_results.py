import json
import re
from pathlib import Path

import pytest

from bench.reports.effects import effects_document
from bench.reports.publish import publish, report_document

ROOT = Path(__file__).parents[1]
PUBLISHED = sorted(ROOT.glob("results/*/*.md"))


@pytest.mark.parametrize("table", PUBLISHED, ids=lambda table: table.parent.name)
def test_a_published_table_is_what_its_records_give(table, tmp_path):
    folder, document = table.parent, effects_document if table.stem == "effects" else report_document
    assert publish(document([folder]), tmp_path, "md") == table.read_text()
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
