"""Scores as people and spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def to_number(value: Any) -> float:
    """NaN for a blank. Raises `ValueError` for anything else that is no number."""
    if is_blank(value):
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
    """Where commas do not separate columns they mark decimals, unless they might as well group thousands."""
    commas = [score.strip() for score in scores if "," in score]
    # If every score looks like 1,234, both readings give the same order.
    might_group = all(map(_THOUSANDS.fullmatch, commas)) and len(commas) < sum(not is_blank(each) for each in scores)
    if might_group or any("." in score for score in scores):
        return scores
    return [score.replace(",", ".") for score in scores]
