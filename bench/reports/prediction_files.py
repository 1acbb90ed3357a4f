"""Reading anyone's predictions, and naming the row of every mistake in them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.space import architecture
from bench.space.architecture import Architecture
from methods.errors import UserError

SEPARATORS = ",;\t"
MOST_PROBLEMS_LISTED = 10
_COLUMN_NAMES = (("arch", "architecture"), ("score",))
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Entry = tuple[str, Any, Any]
"""Where a prediction stands in its file, its architecture and its score, as they were written."""


def read_predictions(source: Path | pd.DataFrame) -> dict[Architecture, float]:
    """The score of each architecture in a DataFrame, or in a CSV, JSON, JSON Lines or Parquet file."""
    name = "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    try:
        entries = _frame_entries(source) if isinstance(source, pd.DataFrame) else _file_entries(Path(source))
        return _check([entry for entry in entries if not all(map(_is_blank, entry[1:]))])
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror or error}. Name a file of predictions.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8, as JSON, or as .parquet.") from error
    except (ValueError, csv.Error) as error:
        raise UserError(f"{name} cannot be scored: {error}") from error


def _file_entries(path: Path) -> list[Entry]:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _frame_entries(pd.read_parquet(path))
    text = path.read_text(encoding="utf-8-sig")
    if suffix in (".jsonl", ".ndjson"):
        lines = [(f"row {number}", line) for number, line in enumerate(text.splitlines(), start=1) if line.strip()]
        return [_record_entry(place, _parse_json(line, place)) for place, line in lines]
    return _json_entries(_parse_json(text, "it")) if suffix == ".json" else _text_entries(text)


def _frame_entries(frame: pd.DataFrame) -> list[Entry]:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    pairs = frame.iloc[:, _columns(list(frame.columns))].itertuples(index=False)
    return [(f"row {number}", arch, score) for number, (arch, score) in enumerate(pairs, start=1)]


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with all of its members. A dict would hide an architecture that is given twice."""


def _parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_Pairs)
    except json.JSONDecodeError as error:
        raise ValueError(f"{place} is not valid JSON ({error}). With a record on each line, name it .jsonl.") from error


def _json_entries(document: Any) -> list[Entry]:
    """From a list of records, an object of two columns, or an object from architecture to score."""
    if not isinstance(document, list):
        raise ValueError('it holds no predictions. Write a list like [{"arch": "...", "score": 0.5}].')
    if not isinstance(document, _Pairs):
        return [_record_entry(f"row {number}", record) for number, record in enumerate(document, start=1)]
    if not any(isinstance(value, list) for _, value in document):
        return [(f"row {number}", *pair) for number, pair in enumerate(document, start=1)]
    columns = [document[position] for position in _columns([name for name, _ in document])]
    series = [pd.Series(dict(values) if isinstance(values, _Pairs) else values, name=name) for name, values in columns]
    if len(series[0]) != len(series[1]):
        raise ValueError(f"it has {len(series[0])} architectures but {len(series[1])} scores. Give one for each.")
    return _frame_entries(pd.concat(series, axis="columns"))


def _record_entry(place: str, record: Any) -> Entry:
    if not isinstance(record, _Pairs):
        raise ValueError(f'{place} is not a record like {{"arch": "...", "score": 0.5}}.')
    arch, score = (record[position][1] for position in _columns([name for name, _ in record], place))
    return place, arch, score


def _text_entries(text: str) -> list[Entry]:
    """The rows below the first line that names both columns. Rows are numbered as a spreadsheet shows them."""
    for separator in SEPARATORS:
        rows = enumerate(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), start=1)
        header = next((fields for _, fields in rows if all(_matches(fields))), None)
        if header is not None:
            entries = list(_rows_below(header, rows))
            return entries if separator == "," else _with_decimal_points(entries)
    first = next((line for line in text.splitlines() if line.strip()), None)
    raise ValueError(
        f"{'it is empty' if first is None else f'it starts with {first[:80]!r}'}, and no line names the columns "
        "'arch' and 'score'. Add that header, with commas, semicolons or tabs between the columns."
    )


def _rows_below(header: list[str], rows: Iterator[tuple[int, list[str]]]) -> Iterator[Entry]:
    arch, score = _columns(header)
    named = max(position for position, name in enumerate(header, start=1) if name.strip())
    for number, fields in rows:
        if any(field.strip() for field in fields[named:]):
            raise ValueError(
                f"row {number} has more fields than the header's {named}. "
                "Write decimals with a point, or separate the columns with semicolons."
            )
        fields += [""] * (named - len(fields))
        yield f"row {number}", fields[arch], fields[score]


def _with_decimal_points(entries: list[Entry]) -> list[Entry]:
    """Where commas do not separate columns they mark decimals, unless they might as well group thousands."""
    commas = [score.strip() for _, _, score in entries if "," in score]
    # If every score looks like 1,234, both readings give the same order.
    might_group = all(map(_THOUSANDS.fullmatch, commas)) and len(commas) < sum(not _is_blank(e[2]) for e in entries)
    if might_group or any("." in score for _, _, score in entries):
        return entries
    return [(place, arch, score.replace(",", ".")) for place, arch, score in entries]


def _matches(names: Sequence[Any]) -> list[list[int]]:
    """The positions of the architecture columns, and those of the score columns."""
    plain = [str(name).strip().lower() for name in names]
    return [[position for position, name in enumerate(plain) if name in accepted] for accepted in _COLUMN_NAMES]


def _columns(names: Sequence[Any], place: str = "it") -> list[int]:
    matches = _matches(names)
    for (wanted, *_), positions in zip(_COLUMN_NAMES, matches, strict=True):
        if len(positions) != 1:
            raise ValueError(
                f"{place} needs exactly one column '{wanted}', and has {len(positions)}. "
                f"Its columns are: {', '.join(map(str, names[:12]))}."
            )
    return [positions[0] for positions in matches]


def _check(entries: Sequence[Entry]) -> dict[Architecture, float]:
    scores: dict[Architecture, float] = {}
    places: dict[Architecture, str] = {}
    problems = []
    for place, text, score in entries:
        try:
            if _is_blank(text):
                raise UserError("the architecture is missing. Add it, or delete the row.")
            cell = architecture.parse(str(text))
            if places.setdefault(cell, place) != place:
                raise UserError(f"a duplicate of the architecture in {places[cell]}. Keep one of them.")
            scores[cell] = _number(score)
        except UserError as error:
            problems.append(f"\n  {place}: {error}")
    if problems:
        more = len(problems) - MOST_PROBLEMS_LISTED
        raise ValueError("".join(problems[:MOST_PROBLEMS_LISTED]) + (f"\n  and {more:,} more rows" if more > 0 else ""))
    if not scores:
        raise ValueError("it holds no predictions. Add a row for each architecture.")
    return scores


def _number(score: Any) -> float:
    try:
        number = math.nan if _is_blank(score) else float(str(score).replace("−", "-"))
    except ValueError:
        raise UserError(f"the score {score!r} is not a plain number. Write it like -1234.5.") from None
    if math.isnan(number):
        raise UserError("the score is missing. Add it, or delete the row.")
    if math.isinf(number):
        raise UserError(f"the score is {number}. Put a finite number in its place, or delete the row.")
    return number


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True
