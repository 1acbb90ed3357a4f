import json
import re
from pathlib import Path

import pytest

from bench.reports.publish import publish, report_document

ROOT = Path(__file__).parents[1]
PUBLISHED = sorted(file.parent for file in ROOT.glob("results/*/leaderboard.md"))


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_a_published_table_is_what_its_records_give(folder, tmp_path):
    assert publish(report_document([folder]), tmp_path, "md") == (folder / "leaderboard.md").read_text()
    assert {file.name for file in tmp_path.glob("*.png")} == {file.name for file in folder.glob("*.png")}


def test_each_interval_in_the_readme_and_the_results_page_stands_in_a_published_table():
    tables = " ".join((folder / "leaderboard.md").read_text() for folder in PUBLISHED)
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
