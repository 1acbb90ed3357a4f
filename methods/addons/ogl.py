"""Orthogonal Gradient Learning on a supernet: the `ogl` package, with its presets."""

from dataclasses import fields
from functools import partial
from typing import Any, Self

import torch
from pydantic import create_model, field_validator, model_validator

import ogl
from methods.contract import AddOn
from methods.settings import Range, Settings, Tunable, setting
from ogl.stacked import StackedOGL

_TUNED: dict[str, Tunable] = {
    "rank": Range(1, 64, log=True),
    "scope": ("operations", "all"),
    "unit": ("tensor", "operation", "filter"),
    "strength": Range(0.1, 1.0),
}
_IN_MINIATURE = {"rank": 3, "refresh": 3, "warmup": 2}


class _Checked(Settings):
    @field_validator("energy", mode="before", check_fields=False)
    @classmethod
    def _off_is_none(cls, value: Any) -> Any:
        # TOML has no null.
        return None if isinstance(value, str) and value.lower() == "off" else value

    @model_validator(mode="after")
    def _the_library_accepts_them(self) -> Self:
        ogl.Settings(**self.model_dump())
        return self


def _settings(**preset: Any) -> type[Settings]:
    """The library's settings, with a preset's values as the defaults. Tuning keeps those, or the name would mislead."""
    declared: dict[str, Any] = {}
    for field in fields(ogl.Settings):
        tune = None if field.name in preset else _TUNED.get(field.name)
        default = preset.get(field.name, field.default)
        about = setting(default, field.metadata["description"], tune=tune, miniature=_IN_MINIATURE.get(field.name))
        declared[field.name] = field.type, about
    return create_model("OGLSettings", __base__=_Checked, **declared)


class OGL(AddOn):
    """Projects each operation's update away from the principal directions of its earlier gradients."""

    section = "ogl"
    paper = "Ma et al. 2025, our default reading"
    Settings = _settings()

    def wrap(self, optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
        # One unit at a time is the faster way on a CPU.
        is_plain = next(self.context.supernet.parameters()).is_cpu and not self.context.capture
        self.optimizer = (ogl.OGL if is_plain else partial(StackedOGL, capture=self.context.capture))(
            optimizer,
            operations=self.context.supernet.operations.values(),
            by_task=self.context.in_turns,
            seed=int(self.rng.integers(2**62)),
            **self.settings.model_dump(),
        )
        return self.optimizer

    def end_turn(self) -> None:
        self.optimizer.end_task()

    def diagnostics(self) -> dict[str, float]:
        return self.optimizer.diagnostics()


class LiteralOGL(OGL):
    """Projects the back-propagated gradient, with one space for an operation across all cells."""

    paper = "Ma et al. 2025, to the letter"
    Settings = _settings(apply="gradient", unit="operation", refresh=1)


class GuardOGL(OGL):
    """Protects every shared layer, filter by filter, and freezes the BN and bias vectors."""

    paper = "ours, not the paper's"
    Settings = _settings(scope="all", unit="filter", rank=0.25, vectors="freeze")
