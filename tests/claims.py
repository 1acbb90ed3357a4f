"""Checks the figures in a page's tables against the rows of the published reports.

A figure is found by the names of its row and its column. They are the code spans of the row's first cell, or of a
comment in that cell, which then stands for it. Spans in the first header, or the figure's own, add to them:

    `gdas+ogl`   a method            `ogl.rank=1`, `rank=1`   a setting          `bf16`       a precision
    `+ogl`       how one ends        `ogl.rank` in a header   the cell is its value   `standard`   a folder of results/

A folder that has a method's name ends in a slash, as `darts/`.
A first cell that is in italics, and begins with a reference's name, is that reference. Any other span is prose.
"""

import math
import re
from dataclasses import dataclass, field

from bench.reports.rows import spell

FIGURE = re.compile(r"([-+]?[\d,]*\.?\d+)(?: ± ([\d,]*\.?\d+))?")
PRECISIONS = ("bf16", "fp32", "fp64")


@dataclass(frozen=True)
class Published:
    """One row of one report. `values` are as in `oglbench report --json`, and `titles` those of its columns."""

    folder: str
    values: dict
    titles: dict = field(default_factory=dict)

    def has(self, key, value):
        return any(f".{name}".endswith(f".{key}") and _equal(found, value) for name, found in self.values.items())

    def gives(self, figure, column):
        """A figure is a mean or a difference. What follows its ± is half of its interval, or the deviation."""
        mean, margin = figure
        for key in self._keys(column) or self.values:
            if _rounds_to(self.values.get(key), mean):
                high = self.values.get(f"{key}_high")
                widths = [high and high - self.values[key], self.values.get(f"{key}_sd")]
                if not margin or any(_rounds_to(width, margin) for width in widths):
                    return True
        return False

    def knows(self, column):
        return bool(self._keys(column))

    def _keys(self, column):
        key = self.titles.get(column)
        return [key, f"{key}_vs_baseline", f"{key}_vs_default"] if key else []


def tables(page):
    """Each as its lines of cells, with the header first."""
    for block in re.findall(r"(?:^\|.*\|\n?)+", page, re.MULTILINE):
        header, _, *rows = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in block.splitlines()
        )
        yield [header, *rows]


class Checker:
    def __init__(self, published):
        self.published = published
        self.methods = {row.values["method"] for row in published if not row.values.get("reference")}
        self.references = {row.values["method"] for row in published} - self.methods
        self.folders = {row.folder + end for row in published for end in ("", "/")} - self.methods
        self.columns = {title for row in published for title in row.titles}
        self._fitting = {}

    def faults(self, table):
        """The figures that are not those of their row and column."""
        header, *rows = table
        return [
            f"{row[0]}: {title} is not {found[0]}"
            for row in rows
            for title, cell in zip(header[1:], row[1:], strict=True)
            for found in self.figures(header[0], row[0], title, cell)
            for fitting in self._rows_for(header[0], row[0], title)
            if not any(each.gives(found.groups(), _column(title)) for each in fitting)
        ]

    def figures(self, corner, name, title, cell):
        """Those with a ±, and a lone number of a named row in a column that reports have."""
        text = cell.strip("*† ")
        is_known = _column(title) in self.columns and self.names(corner, name)
        return [found for found in FIGURE.finditer(text) if found[2] or (is_known and found[0] == text)]

    def names(self, corner, cell):
        """What the row's own cell says of it."""
        if comment := re.search(r"<!--(.*)-->", cell):
            return tuple(re.findall(r"`(.+?)`", comment[1]))
        if reference := max((name for name in self.references if cell.startswith(f"*{name}")), key=len, default=None):
            return (reference,)
        if (key := re.fullmatch(r"`(\w+\.\w+)`", corner)) and " " not in cell:
            return (f"{key[1]}={cell.strip('*`')}",)
        return self._spans(cell)

    def _spans(self, text):
        known = {*self.methods, *self.folders, *PRECISIONS}
        return tuple(span for span in re.findall(r"`(.+?)`", text) if span in known or re.match(r"\+|[\w.]+=", span))

    def _rows_for(self, corner, cell, title):
        """For each method that the figure stands for, the published rows that it may come from."""
        own = self.names(corner, cell)
        if not own:
            return [self.published]
        names = [*own, *self._spans(corner), *self._spans(title)]
        methods = [name for name in own if name in self.methods | self.references]
        if not methods and not any(name.startswith("+") for name in own):
            methods = [name for name in names if name in self.methods][:1]
        conditions = tuple(name for name in names if name not in self.methods | self.references)
        for method in methods or [None]:
            if (method, conditions) not in self._fitting:
                self._fitting[method, conditions] = self._fit(method, conditions)
        return [self._fitting[method, conditions] for method in methods or [None]]

    def _fit(self, method, conditions):
        """Of a method's variants in one report, with one tuning budget, a name means those that it says most of."""
        groups = {}
        for row in self.published:
            if method in (None, row.values["method"]) and all(self._holds(row, each) for each in conditions):
                groups.setdefault((row.folder, row.values["method"], row.values.get("tuning_trials")), []).append(row)
        return [row for group in groups.values() for row in group if _details(row) == min(map(_details, group))]

    def _holds(self, row, condition):
        if condition in self.folders:
            return row.folder == condition.removesuffix("/")
        if condition in PRECISIONS:
            return row.has("train.precision", condition)
        return row.has(*condition.split("=", 1)) if "=" in condition else row.values["method"].endswith(condition)


def _details(row):
    """How many settings and marks its label has."""
    return len(row.values["label"].split())


def _column(title):
    """In lower case, and without its spans or a count of seeds."""
    return re.sub(r", \d+ seeds$|,? ?`.*?`", "", title).strip().lower()


def _equal(value, text):
    try:
        return math.isclose(float(value), float(text))
    except (TypeError, ValueError):
        return spell(value) == text


def _rounds_to(value, text):
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return f"{value:z.{len(text.partition('.')[2])}f}" == text.replace(",", "").removeprefix("+")
