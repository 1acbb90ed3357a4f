"""Cells as other tools write them. Numbers that could mean two cells are read only under a named encoding."""

import itertools
import random
import re
from collections.abc import Callable, Sequence
from functools import cache

from bench.spaces.nb201.architecture import (
    ALL,
    CONV1,
    CONV3,
    EDGES,
    NONE,
    OPERATIONS,
    POOL,
    SKIP,
    Architecture,
    parse,
    to_string,
)
from bench.spaces.space import EncodingNeededError, unwrapped
from methods.errors import UserError, suggest

_NASLIB_OPERATIONS = (SKIP, NONE, CONV3, CONV1, POOL)
_NASLIB_PLACES = [sorted(EDGES).index(edge) for edge in EDGES]
_OFFICIAL_SEED = 88

_FROM_SIX: dict[str, Callable[[Sequence[int]], Architecture]] = {
    "digits": tuple,
    "naslib": lambda numbers: tuple(_NASLIB_OPERATIONS[numbers[place]] for place in _NASLIB_PLACES),
}
ENCODINGS = ("index", *_FROM_SIX)

_NNI_OPERATIONS = {name.removeprefix("nor_"): name for name in OPERATIONS}
_STRUCTURE = re.compile(r"structure\(4 nodes with (.*)\)")
_NAMED_EDGE = re.compile(r"""(\d+)_(\d+)['"]?\s*:\s*['"]?(\w+)""")
# A column of integers with a gap comes back from pandas as 6111.0. But 6.000 may be six thousand.
_WHOLE = re.compile(r"(\d+)(?:\.(?!000$)0*)?", re.ASCII)
_LIST = re.compile(r"\d+(?:\.0*)?(?:\s+\d+(?:\.0*)?)+", re.ASCII)


def read_cell(value: object, encoding: str | None = None) -> Architecture:
    """The cell that a text, a number or a library's object stands for. Objects are read as they print."""
    text = str(value).strip()
    if "~" in text:
        if (position := positions_of_strings().get(text)) is not None:
            return ALL[position]
        structure = _STRUCTURE.fullmatch(text.lower())
        return parse(structure[1] if structure else text)
    if edges := _NAMED_EDGE.findall(text.lower()):
        return _from_named_edges(text, edges)
    bare = unwrapped(text)
    if whole := _WHOLE.fullmatch(bare):
        return _from_whole_number(whole[1], encoding)
    if not _LIST.fullmatch(bare):
        return parse(text)
    if encoding not in _FROM_SIX:
        raise EncodingNeededError(
            f"Tools number operations and edges differently, so {text[:80]!r} could mean several cells. "
            "Give --encoding naslib for NASLib and NAS-Bench-Suite-Zero, "
            "or --encoding digits for the order of the benchmark's strings."
        )
    return _from_operation_numbers(text, [number.partition(".")[0] for number in bare.split()], encoding)


def resembles_cell(value: object) -> bool:
    """Whether this is written as cells are, rightly or not, and so is no name of a column or a data set."""
    text = str(value)
    bare = unwrapped(text)
    return "~" in text or any((_NAMED_EDGE.search(text), _WHOLE.fullmatch(bare), _LIST.fullmatch(bare)))


@cache
def in_order(encoding: str) -> Sequence[Architecture]:
    """Every cell, from the encoding's smallest number to its largest."""
    if encoding in _FROM_SIX:
        return tuple(map(_FROM_SIX[encoding], ALL))
    cells = list(ALL)
    random.Random(_OFFICIAL_SEED).shuffle(cells)
    return tuple(cells)


@cache
def positions_of_strings() -> dict[str, int]:
    """The position in `ALL` of each cell's string. Much quicker than parsing each of a table's or a file's."""
    template = to_string((NONE,) * len(EDGES)).replace(OPERATIONS[NONE], "%s")
    every = itertools.product(OPERATIONS, repeat=len(EDGES))
    return {template % names: position for position, names in enumerate(every)}


def _from_named_edges(text: str, edges: list[tuple[str, str, str]]) -> Architecture:
    named = {(int(source), int(target)): _NNI_OPERATIONS.get(name, name) for source, target, name in edges}
    if len(edges) != len(EDGES) or named.keys() != set(EDGES):
        wanted = ", ".join(f"{source}_{target}" for source, target in EDGES)
        raise UserError(f"{text[:200]!r} is not a whole cell. Name each of the edges {wanted} once.")
    for name in named.values():
        if name not in OPERATIONS:
            raise UserError(f"{text[:200]!r} has the unknown operation '{name}'. {suggest(name, _NNI_OPERATIONS)}")
    return tuple(OPERATIONS.index(named[edge]) for edge in EDGES)


def _from_whole_number(digits: str, encoding: str | None) -> Architecture:
    # NATS-Bench pads an index to six places, so 000011 is as much an index as it is six digits.
    is_index = len(digits) <= len(EDGES) and int(digits) < len(ALL)
    if encoding == "index":
        if not is_index:
            raise UserError(f"{digits[:80]} is not an official index: those run from 0 to {len(ALL) - 1}.")
        return in_order(encoding)[int(digits)]
    if encoding is None and (is_index or len(digits) < len(EDGES)):
        raise EncodingNeededError(
            f"The number {digits} could mean several cells. Give --encoding index for the official index of "
            "NAS-Bench-201 and NATS-Bench, or --encoding digits or naslib for a digit on each edge, "
            "whose leading zeros may be lost."
        )
    return _from_operation_numbers(digits, digits.zfill(len(EDGES)), encoding or "digits")


def _from_operation_numbers(text: str, numbers: Sequence[str], encoding: str) -> Architecture:
    if len(numbers) != len(EDGES) or any(len(number) > 1 or int(number) >= len(OPERATIONS) for number in numbers):
        raise UserError(
            f"{text[:80]!r} is not an architecture in the encoding '{encoding}'. "
            f"Write {len(EDGES)} numbers from 0 to {len(OPERATIONS) - 1}, or give another --encoding."
        )
    return _FROM_SIX[encoding](list(map(int, numbers)))
