"""Scores as people and spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

_DECIMAL_POINT, _DECIMAL_COMMA = (
    re.compile(rf"[-−+]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d*)([{decimal}]\d*([eE][-+]?\d+)?)?")
    for group, decimal in (",.", ".,")
)
_GROUPING_SPACE = re.compile("[\u00a0\u202f]")
_NOT_AVAILABLE = ("NA", "N/A", "#N/A")


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def to_number(value: Any) -> float:
    """NaN for a blank, or R's or a spreadsheet's mark for one. Any other text raises `ValueError`."""
    if is_blank(value) or (isinstance(value, str) and value.strip().upper() in _NOT_AVAILABLE):
        return math.nan
    # A tensor prints as tensor(0.5), but knows its value.
    is_scalar = getattr(value, "ndim", None) == 0
    return float(str(value.item() if is_scalar else value).replace("−", "-"))


def is_number(value: Any) -> bool:
    try:
        to_number(value)
    except ValueError:
        return False
    return not is_blank(value)


def with_decimal_points(scores: Sequence[str]) -> Sequence[str]:
    """A column of text without its thousands' marks and decimal commas, unless it might be read in two ways."""
    plain = [_GROUPING_SPACE.sub("", score) for score in scores]
    if "," not in "".join(plain):
        return plain
    marked = [score.strip() for score in plain if "," in score or "." in score]
    by_point, by_comma = (all(map(style.fullmatch, marked)) for style in (_DECIMAL_POINT, _DECIMAL_COMMA))
    # If every score looks like 1,234, both readings give the same order.
    same_order = all("," in score for score in plain if not is_blank(score))
    if by_point and (same_order or not by_comma):
        return [score.replace(",", "") for score in plain]
    if by_comma and not by_point:
        return [score.replace(".", "").replace(",", ".") for score in plain]
    return scores
