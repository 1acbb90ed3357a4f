import re
import statistics

import pytest

import bench
from bench.reports.choices import parse_renames, read_choices
from bench.reports.citations import keys_of_part, read_entries
from bench.reports.document import Table
from bench.reports.effects import effects_document
from bench.reports.publish import publish, report_document, summarise
from methods.errors import UserError
from methods.registry import BUILT_IN, load_part
from tests.reports.synthetic import forget_result, results, save

TAUS = {"randomnas": [0.1, 0.2, 0.3], "gdas": [0.4, 0.5, 0.9], "gdas+mine.py:Distill": [0.2, 0.3, 0.4]}
FILE = """
spread = "sd"
columns = ["seeds", "tau"]
[rename]
gdas = "GDAS"
[tables.main]
rows = ["randomnas", "GDAS"]
caption = "50% of it."
[tables.gain]
rows = ["gdas+Distill"]
columns = ["tau_vs_baseline", "baseline"]
"""


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.reports.formats.image", lambda figure, suffix: b"")
    for method, taus in TAUS.items():
        save(tmp_path / "runs", results(method, taus, references={"size": {"kendall_tau": 0.7}}))
    return tmp_path / "runs"


def first_table(document):
    table = next(block for block in document.blocks if isinstance(block, Table))
    lines = ([f"*{cell.text}" if cell.strong else cell.text for cell in row] for row in table.rows + table.references)
    return [list(table.header), *lines]


def chosen(folder, **choices):
    return first_table(report_document([folder], "md", read_choices(**choices)))


def test_rows_columns_names_spread_and_bold(runs):
    renames = {"randomnas": "Zufa\u0308llig", "size": "Size", "tau": "τ"}
    assert chosen(runs, rows="Zufällig,size,gdas", columns="tau,seeds", rename=renames, spread="sd") == [
        ["Method", "τ", "Seeds"],
        ["Zufällig", "0.200 ± 0.100", "3"],
        ["gdas", f"*0.600 ± {statistics.stdev(TAUS['gdas']):.3f}", "3"],
        ["Size", "0.700", ""],
    ]
    assert chosen(runs, rows="gdas,gdas+Distill", columns="tau", spread="none", bold=False)[1:] == [
        ["gdas", "0.600"],
        ["gdas+Distill", "0.300"],
    ]


def test_the_least_forgetting_is_best_and_so_are_its_equals(tmp_path):
    save(tmp_path, [forget_result(name, 0, value, 50) for name, value in {"a": 1.001, "b": 1.002, "c": 3}.items()])
    assert [line[2:] for line in chosen(tmp_path)[1:]] == [["*1.00", "50.00"], ["*1.00", "50.00"], ["3.00", "50.00"]]


def test_a_hidden_row_still_serves_as_a_baseline(runs):
    board = bench.report(runs, rows=["gdas+Distill"], columns=["tau", "tau_vs_baseline"])
    assert list(board["kendall_tau_vs_baseline"]) == pytest.approx([-0.3])
    assert list(board["kendall_tau_sd"]) == pytest.approx([0.1])
    assert "seeds" not in board


def test_a_plug_in_goes_by_its_class_unless_that_is_ambiguous(runs):
    assert chosen(runs, rename={"Distill": "KD"})[2][0] == "gdas+KD"
    save(runs, results("gdas+other.py:Distill", [0.25]))
    assert [line[0] for line in chosen(runs)[2:4]] == ["gdas+mine.py:Distill", "gdas+other.py:Distill"]


def test_variants_of_a_renamed_method_keep_their_settings_in_an_ablation_too(tmp_path):
    save(tmp_path, [run for rank in (1, 8, 32) for run in results("gdas+ogl", [0.1], settings={"ogl.rank": rank})])
    renames = parse_renames(["gdas+ogl=OGL", "gdas+ogl ogl.rank=32=Large (k=32)"])
    table = first_table(effects_document([tmp_path], choices=read_choices(rename=renames, columns="ogl.rank")))
    assert table[1:] == [["OGL ogl.rank=1", "1"], ["OGL ogl.rank=8", "8"], ["Large (k=32)", "32"]]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"rows": "gads"}, "no row 'gads'. Did you mean 'gdas'"),
        ({"rows": "size"}, "all references"),
        ({"columns": "kendal_tau"}, "Did you mean 'kendall_tau'"),
        ({"rename": {"gads": "x"}}, "Did you mean 'gdas'"),
        ({"rename": {"gdas": "x", "randomnas": "x"}}, "both be called 'x'"),
        ({"spread": "stdev"}, "'interval', 'sd' or 'none'"),
        ({"colums": "tau"}, "Did you mean 'columns'"),
        ({"tables": {"../up": {}}}, "that of its file"),
        ({"choices": "absent.toml"}, "no file of choices"),
    ],
)
def test_a_wrong_choice_is_refused_before_anything_is_written(runs, tmp_path, choices, message):
    with pytest.raises(UserError, match=message):
        bench.report(runs, out=tmp_path / "paper", format="latex", **choices)
    assert not (tmp_path / "paper").exists()


def test_each_table_of_the_file_is_a_file_with_a_label_and_an_edited_one_stays(runs, tmp_path):
    (file := tmp_path / "tables.toml").write_text(FILE)
    bench.report(runs, out=tmp_path, format="latex", choices=file)
    main, gain = (tmp_path / "tables" / f"{name}.tex" for name in ("main", "gain"))
    assert all(part in main.read_text() for part in (r"\label{tab:main}", r"50\% of it.", r"GDAS & 3 & \textbf{0.600"))
    assert re.search(r"gdas\+Distill & \$-\$0.300 .* & GDAS", gain.read_text())
    assert re.findall(r"@\w+\{([a-z]+)", (tmp_path / "leaderboard.bib").read_text()) == [
        "li",
        "dong",
        "krizhevsky",
        "dong",
    ]
    gain.write_text(edited := gain.read_text() + "% mine\n")
    bench.report(runs, out=tmp_path, format="latex", choices=file, spread="none")
    assert (gain.read_text(), gain.with_stem("gain-v2").exists()) == (edited, True)
    assert "randomnas & 3 & 0.200 \\\\" in main.read_text()


def test_every_paper_that_a_part_declares_has_its_own_entry():
    entries = read_entries()
    keys = {name: keys_of_part(name, entries) for name in BUILT_IN}
    assert {name: len(found) for name, found in keys.items()} == {
        name: len(re.findall(r"\d{4}", load_part(name).part.paper)) for name in BUILT_IN
    }
    assert ("Four {GPU} Hours" in entries[keys["gdas"][0]], "Template" in entries[keys["setn"][0]]) == (True, True)


def test_a_name_never_begins_a_bibtex_entry(tmp_path):
    save(tmp_path, results("@misc{x,\n.py:A", [0.1], settings={"space.name": "macro"}, selected=None))
    text = publish(report_document([tmp_path]), None, "bib")
    assert re.findall(r"@\w+\{(\w+)", text) == ["krizhevsky2009cifar", "su2021macro"]
    assert "% No entry for (at)misc{x, .py:A." in text


def test_the_short_table_keeps_the_baseline_and_every_failure(tmp_path):
    save(tmp_path, [run for number in range(20) for run in results(f"m{number}", [0.5 + number / 100])])
    save(tmp_path, results("randomnas", [0.1]) + results("gdas", [None], status="failed", error="NaN"))
    text = summarise(report_document([tmp_path]), None)
    assert re.findall(r"^\| (\w+)", text, re.MULTILINE)[1:] == [*(f"m{19 - each}" for each in range(11)), "randomnas"]
    assert all(part in text for part in ("`m19` has the highest tau", "12 of the 22 rows", "seed 0, failed: NaN"))


@pytest.mark.parametrize(
    ("count", "named"),
    [(1, "`m0` is"), (2, "`m0` and `m1` are"), (6, "`m0`, `m1`, `m2`, `m3` and 2 more are")],
)
def test_the_finding_names_the_rows_that_beat_the_baseline(tmp_path, count, named):
    for number in range(count):
        save(tmp_path, results(f"m{number}", [0.9 - number / 20 + noise for noise in (0, 0.01, 0.02)]))
    save(tmp_path, results("randomnas", [0.1, 0.12, 0.11]))
    assert f"{named} better than `randomnas`." in summarise(report_document([tmp_path]), None)
