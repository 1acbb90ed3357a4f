"""Typed settings, with the ranges over which they are tuned."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator


@dataclass(frozen=True)
class Range:
    """Numbers to tune over. Two integers give integers."""

    low: float
    high: float
    log: bool = False


Tunable = Range | tuple[Any, ...]
"""A range, or a tuple of values to choose from."""


class Settings(BaseModel):
    """A section of an experiment file. A misspelt key or a value out of range fails."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    @field_validator("*", mode="before")
    @classmethod
    def _booleans_are_not_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and not isinstance(cls.model_fields[str(info.field_name)].default, bool):
            raise ValueError("true and false are not values of this setting")
        return value

    @classmethod
    def tuning_ranges(cls) -> dict[str, Tunable]:
        return {
            name: note.values
            for name, field in cls.model_fields.items()
            for note in field.metadata
            if isinstance(note, _Tuned)
        }

    @classmethod
    def in_miniature(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The values for a run of a few steps."""
        limits = {
            name: note.most
            for name, field in cls.model_fields.items()
            for note in field.metadata
            if isinstance(note, _InMiniature)
        }
        return values | {
            name: most if values[name] is None else min(values[name], most)
            for name, most in limits.items()
            if name in values
        }


@dataclass(frozen=True)
class _InMiniature:
    most: float


@dataclass(frozen=True)
class _Tuned:
    values: Tunable


def setting(
    default: Any, description: str = "", *, tune: Tunable | None = None, miniature: float | None = None, **limits: Any
) -> Any:
    """Declare a setting. `limits` are pydantic's, such as `ge`, `gt` and `le`.

    `miniature` is the largest value that the trial before a run uses, for a setting that makes a step costly, or that
    keeps part of the rule from acting within a few steps.
    """
    field = Field(default, description=description, **limits)
    if tune is not None:
        field.metadata.append(_Tuned(tune))
    if miniature is not None:
        field.metadata.append(_InMiniature(miniature))
    return field
