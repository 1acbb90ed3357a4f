"""From a name such as `macro` or `my_file.py:MySpace` to a space."""

import inspect
import re
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from bench.spaces.space import Space
from methods.errors import UserError, suggest

ENTRY_POINTS = "oglbench.spaces"
DEFAULT = "nb201"
"""Also that of every record and table that names none."""
STAND_IN = "macro"
"""Built from ordinary modules as a user's is, so its miniature covers the code that a user's space runs on."""
BUILT_IN = {
    "nb201": "bench.spaces.nb201.space:NasBench201",
    "macro": "bench.spaces.macro.space:NasBenchMacro",
    "darts": "bench.spaces.darts.space:Darts",
}
MOST_EDGES = 10_000


@cache
def known_spaces() -> dict[str, str]:
    """The `module:Class` of each built-in and installed space."""
    installed = {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINTS)}
    return BUILT_IN | {name: target for name, target in installed.items() if name not in BUILT_IN}


def load_space(name: str = DEFAULT) -> Space:
    name = name.strip() if ":" in name else name.strip().lower()
    if name in BUILT_IN:
        return _built_in(name)
    if name.endswith(".py"):
        raise UserError(f"Name the class in '{name}' too, as in '{name}:MySpace'.")
    if ":" not in name and name not in known_spaces():
        raise UserError(f"There is no space '{name}'. {suggest(name, known_spaces())}")
    from methods.loading import load_class

    loaded = load_class(name, known_spaces().get(name, name), "space", _check)
    return _of_user(loaded.found, loaded.locator, loaded.source)


@cache
def _built_in(name: str) -> Space:
    module, _, attribute = BUILT_IN[name].partition(":")
    return getattr(import_module(module), attribute)(name)


@cache
def _of_user(kind: type[Space], locator: str, source: str) -> Space:
    return kind(locator, source)


def _check(name: str, found: object) -> None:
    start = f"The space '{name}' must"
    if not (inspect.isclass(found) and issubclass(found, Space)):
        raise UserError(f"{start} be a subclass of bench.Space.")
    if missing := sorted(found.__abstractmethods__):
        raise UserError(f"{start} define {' and '.join(missing)}.")
    if found.__init__ is not Space.__init__:
        raise UserError(f"{start} not define __init__. Use class attributes.")
    edges = getattr(found, "operations", None)
    if not (isinstance(edges, list | tuple) and edges and all(isinstance(each, list | tuple) for each in edges)):
        raise UserError(f'{start} set operations to a list of names for each edge, as in [["skip", "conv"]] * 4.')
    if len(edges) > MOST_EDGES:
        raise UserError(f"{start} have at most {MOST_EDGES:,} edges.")
    for edge, names in enumerate(edges):
        are_words = all(isinstance(each, str) and re.fullmatch(r"\w[\w.-]*", each) for each in names)
        if not (names and are_words and len({each.lower() for each in names}) == len(names)):
            raise UserError(f"{start} give edge {edge} distinct names of letters, digits, '_', '.' and '-': {names}.")
    if all(len(names) == 1 for names in edges):
        raise UserError(f"{start} have an edge with more than one operation.")
