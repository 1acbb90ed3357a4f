"""What the user says about their predictions, and the columns that every form of them is turned into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.spaces.registry import load_space
from bench.spaces.space import Space

SCORE = "score"

Column = tuple[str, Sequence[Any]]
"""A name and its values, as they were written."""


@dataclass(frozen=True)
class Reading:
    """The options of `oglbench score` that say where the cells and scores are, and what they mean."""

    dataset: str = "cifar10"
    encoding: str | None = None
    arch_column: str | None = None
    score_column: str | None = None
    missing_last: bool = False
    space: Space = field(default_factory=load_space)

    @property
    def arch_names(self) -> tuple[str, ...]:
        return ("arch", "architecture") if self.arch_column is None else (str(self.arch_column),)

    @property
    def score_names(self) -> tuple[str, ...]:
        return (SCORE if self.score_column is None else str(self.score_column),)


@dataclass(frozen=True)
class Sheet:
    """`keys` are a JSON object's keys or a DataFrame's index. `row_numbers` count from 1 unless they are given."""

    columns: Sequence[Column]
    keys: Sequence[Any] | None = None
    row_numbers: Sequence[int] | None = None
    is_text: bool = False


def is_named(name: object, wanted: Sequence[str]) -> bool:
    return str(name).strip().lower() in [each.strip().lower() for each in wanted]
