"""Genotypes as paths and as text. A path has 14 edges for each cell, and `none` on those that a genotype leaves out."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from bench.spaces.space import Architecture
from methods.errors import UserError, suggest

OPERATIONS = (
    "none",
    "max_pool_3x3",
    "avg_pool_3x3",
    "skip_connect",
    "sep_conv_3x3",
    "sep_conv_5x5",
    "dil_conv_3x3",
    "dil_conv_5x5",
)
NONE, MAX_POOL, AVG_POOL, SKIP, SEP3, SEP5, DIL3, DIL5 = range(len(OPERATIONS))
CELLS = ("normal", "reduce")
INPUTS = 2
"""States 0 and 1 of a cell are its inputs, and each later state has this many edges."""
TARGETS = range(INPUTS, 6)
STATES = [range(*ends) for ends in pairwise(accumulate([*TARGETS] * len(CELLS), initial=0))]
"""The edges into each state of both cells. An edge's place in its range is its source."""
EDGES = STATES[-1].stop

Pair = tuple[int, int]
"""An operation and its source."""

_KEY = re.compile(r"""["']?\b((?:normal|reduce)(?:_concat)?|connectn|connects)["']?\s*[=:]""")
_PAIR = re.compile(r"([a-z]\w*) (-?\d{1,9})\b", re.ASCII)
_PUNCTUATION = re.compile(r"""np\.\w+|[][(){}'",\s]""")


def states_of(cell: int) -> Sequence[range]:
    return STATES[cell * len(TARGETS) : (cell + 1) * len(TARGETS)]


def pairs(path: Architecture, states: Iterable[range] = STATES) -> list[Pair]:
    return [(path[edge], source) for state in states for source, edge in enumerate(state) if path[edge] != NONE]


def from_pairs(chosen: Sequence[Pair]) -> Architecture:
    path = [NONE] * EDGES
    for place, (operation, source) in enumerate(chosen):
        path[STATES[place // INPUTS][source]] = operation
    return tuple(path)


def is_genotype(path: Architecture) -> bool:
    return all(len(pairs(path, [state])) == INPUTS for state in STATES)


def to_text(path: Architecture) -> str:
    cells = (
        f"{name}={[(OPERATIONS[operation], source) for operation, source in pairs(path, states_of(cell))]}, "
        f"{name}_concat={[*TARGETS]}"
        for cell, name in enumerate(CELLS)
    )
    return f"Genotype({', '.join(cells)})"


def resembles(text: str) -> bool:
    return bool(_KEY.search(text.lower()))


def parse(text: str) -> Architecture:
    """As codebases print it: the pairs may be grouped in twos and in any order, and comments are skipped."""
    _, *pieces = _KEY.split(re.sub(r"#.*", "", text.lower()))
    keys = pieces[::2]
    fields = dict(zip(keys, (" ".join(_PUNCTUATION.sub(" ", each).split()) for each in pieces[1::2]), strict=True))
    try:
        if len(fields) < len(keys):
            raise ValueError("it holds more than one genotype")
        return from_pairs([pair for name in CELLS for pair in _cell(name, fields)])
    except ValueError as error:
        raise UserError(f"{text[:60]!r}{'...' * (len(text) > 60)} is not a DARTS genotype: {error}") from None


def _cell(name: str, fields: dict[str, str]) -> list[Pair]:
    if name not in fields:
        raise ValueError(f"it has no '{name}='. Write Genotype(normal=[('sep_conv_3x3', 0), ...], reduce=[...]).")
    if fields.get(f"{name}_concat", "2 3 4 5") not in ("2 3 4 5", "range 2 6"):
        raise ValueError(f"{name}_concat must be [2, 3, 4, 5], since a cell's output joins those states.")
    found, wanted = _PAIR.findall(fields[name]), INPUTS * len(TARGETS)
    if len(found) != wanted or _PAIR.sub("", fields[name]).strip():
        raise ValueError(f"'{name}' must hold {wanted} pairs of an operation and its source, and nothing else.")
    chosen: list[Pair] = []
    for place, (operation, digits) in enumerate(found):
        state, source = TARGETS[place // INPUTS], int(digits)
        if operation not in OPERATIONS[1:]:
            raise ValueError(f"'{name}' cannot hold '{operation[:80]}'. {suggest(operation, OPERATIONS[1:])}")
        if source not in range(state):
            raise ValueError(f"state {state} of '{name}' reads state {source}, and can read only 0 to {state - 1}.")
        if place % INPUTS and source == chosen[-1][1]:
            raise ValueError(f"state {state} of '{name}' reads state {source} twice, and needs two different sources.")
        chosen.append((OPERATIONS.index(operation), source))
    return chosen
