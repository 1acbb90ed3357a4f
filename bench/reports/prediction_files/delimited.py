"""Predictions in CSV and similar text."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from bench.reports.prediction_files.numbers import is_number
from bench.reports.prediction_files.sheet import SCORE, Reading, Sheet, is_named

SEPARATORS = ",;\t"
UNNAMED = "unnamed"
_ROWS_SEARCHED_FOR_OTHER_NAMES = 100

Rows = Iterator[tuple[int, list[str]]]
"""The rows that are not blank, numbered as a spreadsheet shows them."""


def delimited_sheet(text: str, reading: Reading) -> Sheet:
    """The rows below the first line that names both columns, or else below the likeliest header."""
    for separator in SEPARATORS:
        rows = _rows(text, separator)
        if header := next((fields for _, fields in rows if _names_found(fields, reading) == 2), None):
            return _sheet(header, rows)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines:
        raise ValueError("it is empty. Add a header, and a row for each architecture.")
    if all(map(is_number, lines)):
        return Sheet([(SCORE, lines)])
    headers = [
        (_names_found(fields, reading), sum(map(bool, fields)), -number, separator, fields)
        for separator in SEPARATORS
        for number, fields in islice(_rows(text, separator), _ROWS_SEARCHED_FOR_OTHER_NAMES)
        if not any(is_number(field) or reading.space.resembles(field) for field in fields)
        or _names_found(fields, reading)
    ]
    found, width, above, separator, header = max(headers, default=(0, 0, 0, "", []))
    if not found and width < 2 and not all(map(is_number, lines[1:])):
        raise ValueError(
            f"it starts with {lines[0][:80]!r}, and no line names its columns. Add a header such as 'arch,score', "
            "with commas, semicolons or tabs between the columns."
        )
    return _sheet(header, (row for row in _rows(text, separator) if row[0] > -above))


def _rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((number, fields) for number, fields in enumerate(reader, start=1) if "".join(fields).strip())


def _names_found(fields: list[str], reading: Reading) -> int:
    wanted = (reading.arch_names, reading.score_names)
    return sum(any(is_named(field.strip() or UNNAMED, names) for field in fields) for names in wanted)


def _sheet(header: list[str], rows: Rows) -> Sheet:
    width = max(position for position, name in enumerate(header, start=1) if name.strip())
    below = dict(rows)
    for number, fields in below.items():
        if "".join(fields[width:]).strip():
            raise ValueError(
                f"row {number} has more fields than the header's {width}. Write decimals with a point and put "
                "cells that hold commas in quotes, or separate the columns with semicolons."
            )
        fields += [""] * (width - len(fields))
    columns = [
        (name.strip() or UNNAMED, [fields[position] for fields in below.values()])
        for position, name in enumerate(header[:width])
    ]
    return Sheet(columns, row_numbers=list(below), is_text=True)
