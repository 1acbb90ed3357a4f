"""From an `[ablation]` table and `--vary` to the combinations of settings that are run."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bench.experiments.experiment import parse_value
from bench.runs.settings import flatten
from bench.runs.spec import Kind
from methods.errors import UserError, suggest

MAX_COMBINATIONS = 256
MEASURES: dict[str, Kind] = {"ranking": "rank", "forgetting": "forget"}
DESIGNS = ("grid", "each")

Changes = dict[str, Any]
"""Settings by dotted key."""


@dataclass(frozen=True)
class Variants:
    measure: str
    combinations: list[Changes]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for changes in self.combinations for key in changes))


def parse_vary(arguments: Iterable[str]) -> dict[str, list[Any]]:
    factors: dict[str, list[Any]] = {}
    for argument in arguments:
        key, equals, text = (piece.strip() for piece in argument.partition("="))
        if not equals:
            raise UserError(f"--vary {argument} gives no values. Write KEY=A,B,C, as in train.lr=0.05,0.1,0.2.")
        if key in factors:
            raise UserError(f"--vary names '{key}' twice. Give all its values at once, as in {key}=A,B,C.")
        # Read as one array first, so that a value may itself be a list.
        values = parse_value(f"[{text}]")
        factors[key] = values if isinstance(values, list) else [parse_value(v) for v in text.split(",") if v.strip()]
    return factors


def read_variants(
    table: Mapping[str, Any],
    vary: Mapping[str, Any] | None = None,
    design: str | None = None,
    measure: str | None = None,
) -> Variants:
    """`table` is an experiment's `[ablation]`. Each argument that is given replaces its part of the table."""
    entries = flatten(table)
    filed_design, filed_measure = entries.pop("design", "grid"), entries.pop("measure", "ranking")
    design = _chosen("design", design or filed_design, DESIGNS)
    measure = _chosen("measure", measure or filed_measure, MEASURES)
    factors, also = _factors(flatten(vary) if vary else entries, measure)
    if not factors and not also:
        raise UserError(
            f"Nothing is varied for {measure}. Add --vary KEY=A,B,C, or an [ablation] table to the experiment file."
        )

    sizes = [len(values) for values in factors.values()]
    is_grid = design == "grid" and bool(factors)
    if (count := len(also) + (math.prod(sizes) if is_grid else 1 + sum(sizes))) > MAX_COMBINATIONS:
        remedy = "Give fewer values" + (", or vary one factor at a time with --design each" if is_grid else "")
        raise UserError(f"This makes {count:,} combinations, and the limit is {MAX_COMBINATIONS}. {remedy}.")
    if is_grid:
        combinations = [dict(zip(factors, values, strict=True)) for values in itertools.product(*factors.values())]
    else:
        combinations = [{}, *({key: value} for key, values in factors.items() for value in values)]
    return Variants(measure, combinations + also)


def _chosen(what: str, given: Any, choices: Iterable[str]) -> str:
    if (name := str(given).lower()) not in choices:
        raise UserError(f"An ablation has no {what} '{given}'. {suggest(name, choices)}")
    return name


def _factors(entries: Mapping[str, Any], measure: str) -> tuple[dict[str, list[Any]], list[Changes]]:
    """The values of each key, and the combinations under `also`, without those of the other measure."""
    factors: dict[str, list[Any]] = {}
    also: list[Changes] = []
    for name, given in entries.items():
        if (key := name.removeprefix(f"{measure}.")).partition(".")[0] in MEASURES:
            continue
        values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if key == "also":
            if not all(isinstance(changes, Mapping) for changes in values):
                raise UserError("`also` must be a list of tables, as in also = [{train.lr = 0.2, train.clip = 1}].")
            also += map(flatten, values)
        elif "." not in key:
            hint = suggest(key, ("design", "measure", "also"))
            raise UserError(
                f"'{key}' cannot be varied: a setting is written SECTION.NAME, as `oglbench list` shows. "
                + (hint if hint.startswith("Did") else "Methods and seeds have options of their own.")
            )
        elif not values:
            raise UserError(f"'{key}' is varied over no values. Give at least one.")
        else:
            factors.setdefault(key, []).extend(values)
    return factors, also
