"""Predictions in JSON, and in the lists and dictionaries that it stands for."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bench.reports.prediction_files.sheet import SCORE, Column, Reading, Sheet, is_named

_DATASET_SPELLINGS = {
    "cifar10": ("cifar10", "cifar10valid"),
    "cifar100": ("cifar100",),
    "imagenet16": ("imagenet16", "imagenet16120", "imagenet"),
}
_EXAMPLE = '{"arch": "...", "score": 0.5}'


def parse_json(text: str, place: str = "it") -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        raise ValueError(f"{place} is not valid JSON ({error}). With a record on each line, name it .jsonl.") from error


def json_lines_sheet(text: str) -> Sheet:
    lines = {number: line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    records = [parse_json(line, f"row {number}") for number, line in lines.items()]
    return _rows_sheet(records, row_numbers=list(lines))


def document_sheet(document: Any, reading: Reading) -> Sheet:
    """From a list of rows, or an object of cells, of data sets or of columns."""
    if isinstance(document, list | tuple):
        return _rows_sheet(document)
    if not isinstance(document, Mapping):
        raise ValueError(f"it holds no predictions. Write a list like [{_EXAMPLE}].")
    if not any(is_named(name, reading.arch_names + reading.score_names) for name in document):
        if any(map(reading.space.resembles, document)):
            return _rows_sheet(list(document.values()), keys=list(document))
        if (name := _dataset_key(document, reading.dataset)) is not None:
            return document_sheet(document[name], reading)
    return _columns_sheet({str(name): _listed(values) for name, values in document.items()})


def _columns_sheet(members: dict[str, Any]) -> Sheet:
    """Each column is a list, or an object from a row's key to its value. Other members are remarks."""
    keys = None
    columns = {name: values for name, values in members.items() if isinstance(values, list)}
    if not columns:
        objects = {name: values for name, values in members.items() if isinstance(values, Mapping)}
        keys = list(dict.fromkeys(key for values in objects.values() for key in values))
        columns = {name: [values.get(key) for key in keys] for name, values in objects.items()}
    return Sheet([column for name, values in columns.items() for column in _with_nested(name, values)], keys)


def _without_duplicates(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """A plain dict would hide an architecture that is given twice."""
    found = dict(members)
    if len(found) < len(members):
        ((name, _),) = Counter(name for name, _ in members).most_common(1)
        raise ValueError(f"one object has a duplicate of the key {name!r}. Keep one of them.")
    return found


def _listed(values: Any) -> Any:
    if hasattr(values, "tolist"):
        return values.tolist()
    return list(values) if isinstance(values, tuple | range) else values


def _dataset_key(document: Mapping[Any, Any], dataset: str) -> Any:
    """The key of the data set that is asked for, or None if the keys are not data sets."""
    keys = {_plain(name): name for name, value in document.items() if isinstance(_listed(value), Mapping | list)}
    for spelling in _DATASET_SPELLINGS.get(dataset, (_plain(dataset),)):
        if spelling in keys:
            return keys[spelling]
    if held := [name for name, spellings in _DATASET_SPELLINGS.items() if keys.keys() & spellings]:
        raise ValueError(f"it has no scores for {dataset}. Give --dataset with one of: {', '.join(held)}.")
    return None


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def _rows_sheet(
    rows: Sequence[Any], keys: Sequence[Any] | None = None, row_numbers: Sequence[int] | None = None
) -> Sheet:
    """Each row is a record, a list whose entries are named 0, 1 and so on, or a bare score."""
    if not any(isinstance(row, Mapping | list | tuple) for row in rows):
        return Sheet([(SCORE, rows)], keys, row_numbers)
    return Sheet(list(_record_columns(list(map(_record, rows)))), keys, row_numbers)


def _record(row: Any) -> Mapping[Any, Any]:
    if isinstance(row, list | tuple):
        return {SCORE: row[0]} if len(row) == 1 else dict(enumerate(row))
    return row if isinstance(row, Mapping) else {} if row is None else {SCORE: row}


def _record_columns(records: Sequence[Mapping[Any, Any]], prefix: str = "") -> Iterator[Column]:
    for name in dict.fromkeys(name for record in records for name in record):
        yield from _with_nested(f"{prefix}{name}", [record.get(name) for record in records])


def _with_nested(name: str, values: Sequence[Any]) -> Iterator[Column]:
    """The column, and if it holds records, one such as `nwot.score` for each of their names."""
    yield name, values
    if any(isinstance(value, dict) for value in values):
        yield from _record_columns([value if isinstance(value, dict) else {} for value in values], f"{name}.")
