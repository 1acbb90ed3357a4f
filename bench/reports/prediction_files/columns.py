"""Which of a sheet's columns hold the cells and the scores. Where that is open, the user is asked."""

import math
import shlex
from collections.abc import Sequence
from typing import Any

from bench.reports.prediction_files.numbers import is_blank, is_number, to_number, with_decimal_points
from bench.reports.prediction_files.sheet import SCORE, Reading, Sheet, is_named

KEY, POSITION = "key", "position"
MOST_NAMES_LISTED = 20


def cells_and_scores(sheet: Sheet, reading: Reading) -> tuple[Sequence[Any] | None, Sequence[Any]]:
    """The two columns. The cells are None where a score's position names its cell."""
    (score_name,) = reading.score_names
    # A record such as {"score": 0.5, "time": 3.1} stands for its score.
    scores = _column(sheet, [f"{score_name}.{SCORE}"]) or _column(sheet, [score_name])
    cells = _column(sheet, reading.arch_names)
    has_cells = cells is not None or _implied(sheet, reading)
    if scores is None or not has_cells:
        raise ValueError(_offer(sheet, reading, ask_cells=not has_cells, ask_scores=scores is None))
    cells = sheet.keys if cells is None else cells
    if cells is None and len(scores) != reading.space.count:
        raise ValueError(
            f"it has {len(scores):,} scores and no architectures. To be read by position it needs all "
            f"{reading.space.count:,}: for fewer, add a column 'arch'."
        )
    if cells is not None and len(cells) != len(scores):
        raise ValueError(f"it has {len(cells):,} architectures but {len(scores):,} scores. Give one for each.")
    return cells, _pointed(sheet, scores)


def _column(sheet: Sheet, wanted: Sequence[str]) -> Sequence[Any] | None:
    """Records may each spell the name in their own way, but no row may have two values."""
    found = [values for name, values in sheet.columns if is_named(name, wanted)]
    if len(found) < 2:
        return found[0] if found else None
    rows = [[value for value in row if value is not None] for row in zip(*found, strict=False)]
    if any(len(row) > 1 for row in rows):
        raise ValueError(f"it needs exactly one column '{wanted[0]}', and has {len(found)}. Rename the others.")
    return [row[0] if row else None for row in rows]


def _implied(sheet: Sheet, reading: Reading) -> bool:
    """Whether the keys, or else the positions, name the cells. Mere row numbers do so only if no column might."""
    if reading.arch_column is not None:
        return is_named(_implied_name(sheet), reading.arch_names)
    if sheet.keys is not None and not all(
        str(key).isdigit() and len(str(key)) < len(reading.space.choices) for key in sheet.keys
    ):
        return any(map(reading.space.resembles, sheet.keys))
    others = [values for name, values in sheet.columns if not is_named(name, reading.score_names)]
    return all(_are_measurements(_pointed(sheet, values)) for values in others)


def _implied_name(sheet: Sheet) -> str:
    return POSITION if sheet.keys is None else KEY


def _pointed(sheet: Sheet, values: Sequence[Any]) -> Sequence[Any]:
    return with_decimal_points(values) if sheet.is_text else values


def _are_measurements(values: Sequence[Any]) -> bool:
    """Numbers with fractions cannot be cells. Nor can records of them, which have columns of their own."""
    if any(isinstance(value, dict) for value in values):
        return True
    numbers = (to_number(value) for value in values if is_number(value))
    return all(map(is_blank, values)) or any(math.isfinite(number) and number % 1 for number in numbers)


def _offer(sheet: Sheet, reading: Reading, *, ask_cells: bool, ask_scores: bool) -> str:
    firsts = {
        name: next((value for value in _pointed(sheet, values) if not is_blank(value)), None)
        for name, values in sheet.columns
    }
    if not firsts:
        return "it holds no predictions. Add a row for each architecture."
    lacking, offers = [], []
    if ask_cells:
        names = [name for name, first in firsts.items() if reading.space.resembles(first)]
        # Written-out cells come first, since they need no encoding, and plain numbers last.
        names.sort(key=lambda name: ("|" not in str(firsts[name]), is_number(firsts[name])))
        if sheet.keys is not None or any(len(values) == reading.space.count for _, values in sheet.columns):
            names.append(_implied_name(sheet))
        lacking.append(reading.arch_names[0])
        offers.append(_option("--arch-column", "architectures", names))
    if ask_scores:
        numeric = sorted(
            (name for name in firsts if is_number(firsts[name]) and not is_named(name, reading.arch_names)),
            key=lambda name: reading.space.resembles(firsts[name]),
        )
        names = [name.removesuffix(f".{SCORE}") for name in numeric]
        lacking.append(reading.score_names[0])
        offers.append(_option("--score-column", "scores", _outermost(names)))
    held = _few(_outermost(list(firsts)))
    return f"it has no column {' or '.join(map(repr, lacking))}. Its columns are: {held}.{''.join(offers)}"


def _outermost(names: Sequence[str]) -> list[str]:
    return [name for name in names if "." not in name or name.rpartition(".")[0] not in names]


def _option(option: str, what: str, names: Sequence[str]) -> str:
    first, *others = [shlex.quote(name) for name in names] or ["NAME"]
    return f"\n  Name the {what} with {option} {first}" + (f" (or {_few(others)})" if others else "")


def _few(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMES_LISTED
    return ", ".join(name[:100] for name in names[:MOST_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")
