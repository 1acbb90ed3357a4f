"""The two ways in which work stops without a bug in the harness."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class DivergedError(ArithmeticError):
    """Training reached a value that is not finite. The run fails, and the others go on."""


def require_finite(values: "Tensor", what: str) -> "Tensor":
    if not values.isfinite().all():
        raise DivergedError(f"{what} are not finite. Lower train.lr, or the method's own rate.")
    return values


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    names = sorted(known)
    spelling = {each.lower(): each for each in names}
    near = get_close_matches(name.lower(), spelling, n=1)
    return f"Did you mean '{spelling[near[0]]}'?" if near else f"Choose from: {', '.join(names)}."
