import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bench.reports.document import Bullets, Cell, Code, Document, Heading, Table
from bench.reports.formats import FORMATS, find_format
from methods.errors import UserError
from tests.reports.synthetic import results, save, write_report

AWKWARD = r"=_my_<b>&amp;|a|~b~$x$*[1](2)`\#%{^}--y"
names = st.text(AWKWARD + "é α\"'!+", min_size=1, max_size=12).map(lambda name: " ".join(name.split())).filter(bool)


def document_of(name):
    table = Table("Caption", ["Method", "Tau"], [[Cell(name), Cell("-0.5", -0.5)]])
    return Document("Title", [Heading(f"On {name}"), table, Bullets([["See ", name], [Code(name)]])], pd.DataFrame())


class Texts(HTMLParser):
    """Each run of text, with the tag that it directly follows."""

    def __init__(self, page):
        super().__init__()
        self.found, self.tag = set(), None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tag = tag

    def handle_data(self, data):
        self.found.add((self.tag, data))


@pytest.mark.parametrize("format", ["md", "html"])
@given(name=names)
@example(name=AWKWARD)
@example(name="<script>alert(1)</script>")
def test_a_parser_gets_every_name_back_as_text(format, name):
    page = FORMATS[format].render(document_of(name))
    if format == "md":
        page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(page)
    assert {("h2", f"On {name}"), ("td", name), ("li", f"See {name}"), ("code", name)} <= Texts(page).found


def test_csv_keeps_numbers_whole_and_names_out_of_formulas(tmp_path):
    save(tmp_path, results('=SUM(1,"2")', [-0.123456789012]))
    (row,) = csv.DictReader(io.StringIO(write_report([tmp_path], tmp_path, "csv")))
    assert (row["label"], row["kendall_tau"], row["seeds"]) == ('\'=SUM(1,"2")', "-0.123456789012", "1")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_with_its_figures_and_awkward_names(tmp_path):
    documents = results(AWKWARD + "α", [0.1, 0.2], experiment="50% & é") + results(
        "[first", [0.3], status="failed", error=AWKWARD
    )
    save(tmp_path, documents + [run for number in range(3) for run in results(f"method{number}", [0.1] * 14)])
    text = write_report([tmp_path], tmp_path, "latex")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "leaderboard.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
    assert "too large" not in log
    assert "headline.pdf" in log
    assert r"=\_my\_\textless{}b\textgreater{}\&amp;\textbar{}a" in text


CLICKS = """<script>
const table = document.querySelector("table");
const orders = [2, 2, 0].map((column) => {
  table.querySelectorAll("th button")[column].click();
  return [...table.rows].slice(1).map((row) => row.cells[0].textContent).join();
});
addEventListener("load", () => {
  const drawn = [...document.images].filter((image) => image.naturalWidth > 0).length;
  document.title = [...orders, drawn, performance.getEntriesByType("resource").length].join(" ");
});
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_sorts_and_draws_in_a_browser_with_no_network(tmp_path):
    taus = {"a": -0.2, "b": None, "c": -0.1, "d": 0.05}
    references = {"optimum": {"kendall_tau": 1}}
    save(tmp_path, [run for name, tau in taus.items() for run in results(name, [tau], references=references)])
    page = tmp_path / "alone.html"
    page.write_text(write_report([tmp_path], tmp_path / "out", "html").replace("</body>", CLICKS))
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--disable-component-update"]
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}", *offline]
    dom = subprocess.run([*command, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120).stdout
    assert re.findall("<title>(.*)</title>", dom) == ["d,c,a,b,optimum a,c,d,b,optimum d,c,b,a,optimum 3 0"]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["leaderboard.html"]


def test_a_report_is_the_same_bytes_whatever_the_order_of_its_folders(tmp_path):
    folders = save(tmp_path / "runs", results("randomnas", [0.1, 0.3]) + results(r"$\bad{$", [0.3, 0.1]))
    write_report(folders, tmp_path / "first")
    write_report(folders[::-1], tmp_path / "second")
    first, second = (
        {path.name: path.read_bytes() for path in (tmp_path / out).iterdir()} for out in ("first", "second")
    )
    assert set(first) == {"leaderboard.md", "means.png"}
    assert first == second


def test_an_unknown_format_is_refused():
    with pytest.raises(UserError, match="Did you mean 'latex'"):
        find_format("latx")
