"""The two ways in which work stops without a bug in the harness."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class DivergedError(ArithmeticError):
    """Training reached a value that is not finite. The run fails, and the others go on."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    names = sorted(known)
    near = get_close_matches(name.lower(), names, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(names)}."
