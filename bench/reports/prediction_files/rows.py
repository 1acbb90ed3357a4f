"""A sheet's score for each cell, with the row of every mistake named."""

import math
from collections.abc import Sequence
from typing import Any

from bench.reports.prediction_files.columns import cells_and_scores
from bench.reports.prediction_files.numbers import is_blank, to_number
from bench.reports.prediction_files.sheet import Reading, Sheet
from bench.spaces.space import Architecture, EncodingNeededError, Space
from methods.errors import UserError

MOST_PROBLEMS_LISTED = 10


def read_rows(sheet: Sheet, reading: Reading) -> dict[Architecture, float]:
    written, values = cells_and_scores(sheet, reading)
    by_position = _cells_by_position(reading.space, reading.encoding) if written is None else ()
    numbers = sheet.row_numbers or range(1, len(values) + 1)
    scores: dict[Architecture, float] = {}
    places: dict[Architecture, str] = {}
    problems = []
    for position, value in enumerate(values):
        place = f"position {position}" if written is None else f"row {numbers[position]}"
        try:
            if written is None:
                cell = by_position[position]
            elif not is_blank(written[position]):
                cell = reading.space.read(written[position], reading.encoding)
            elif is_blank(value):
                continue
            else:
                raise UserError("the architecture is missing. Add it, or delete the row.")
            if places.setdefault(cell, place) != place:
                raise UserError(f"a duplicate of the architecture in {places[cell]}. Keep one of them.")
            scores[cell] = _score(value, reading.missing_last)
        except EncodingNeededError as error:
            # One option mends every row, so it is said once.
            raise ValueError(f"{place}: {error}") from None
        except UserError as error:
            problems.append(f"\n  {place}: {error}")
    if problems:
        more = len(problems) - MOST_PROBLEMS_LISTED
        raise ValueError("".join(problems[:MOST_PROBLEMS_LISTED]) + (f"\n  and {more:,} more rows" if more > 0 else ""))
    if not scores:
        raise ValueError("it holds no predictions. Add a row for each architecture.")
    return scores


def _cells_by_position(space: Space, encoding: str | None) -> Sequence[Architecture]:
    if encoding is None:
        options = " or ".join(f"--encoding {name}" for name in space.encodings)
        raise ValueError(
            f"it names no architectures, and tools list them in different orders. Give {options}: "
            "digits counts up from all zeros, with the last edge changing fastest."
        )
    return space.in_order(encoding) or ()


def _score(value: Any, missing_last: bool) -> float:
    try:
        number = to_number(value)
    except ValueError:
        raise UserError(f"the score {value!r:.80} is not a plain number. Write it like -1234.5.") from None
    if math.isnan(number) and not missing_last:
        raise UserError("the score is missing. Add it, delete the row, or rank such cells last with --missing-last.")
    if number == math.inf:
        raise UserError("the score is inf, which would be the pick. Put a finite number or -inf in its place.")
    return -math.inf if math.isnan(number) else number
