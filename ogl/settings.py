"""The choices that the paper leaves open, and their valid ranges."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

# For tasks in sequence. A layer's filters share the space of its inputs, so a few directions there shield a whole task.
BY_TASK_DEFAULTS: dict[str, Any] = {"unit": "filter", "vectors": "freeze", "rank": 10}


def _setting(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def _is_share(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= 1


@dataclass(frozen=True)
class Settings:
    """How gradient spaces are built, and how steps are kept out of them."""

    rank: int | float = _setting(8, "most base vectors in a space: a count, or a share of the vector length below 1")
    energy: float | None = _setting(None, "keep the fewest base vectors that hold this share of the energy, up to rank")
    scope: Literal["operations", "all"] = _setting("operations", "protect the operations alone, or every parameter")
    unit: Literal["tensor", "operation", "filter"] = _setting(
        "tensor", "a gradient vector is one tensor, one operation across all cells, or one output filter"
    )
    vectors: Literal["project", "freeze", "free"] = _setting(
        "project", "what happens to protected normalisation and bias vectors once they have a space"
    )
    basis: Literal["pca", "recent", "random"] = _setting(
        "pca", "principal directions, the span of the latest gradients, or random directions as a control"
    )
    apply: Literal["update", "gradient"] = _setting("update", "project the optimizer's update, or the gradient it gets")
    record: Literal["raw", "projected"] = _setting("raw", "record the whole gradient, or its part outside the space")
    decay: float = _setting(1.0, "factor on the energy of old gradients each time a space records a new one")
    center: bool = _setting(False, "subtract the mean gradient before the PCA")
    refresh: int = _setting(1, "gradients that a space records between updates of its basis")
    strength: float = _setting(1.0, "share of the projection that is removed; 0 is the plain optimizer")
    warmup: int = _setting(0, "steps that only record, before projection starts")
    control: Literal["off", "shrink"] = _setting("off", "shrink shortens the step as projection would, without turning")

    def __post_init__(self) -> None:
        for setting in fields(Settings):
            if get_origin(setting.type) is Literal:
                choices = get_args(setting.type)
                self._require(setting.name, getattr(self, setting.name) in choices, f"one of {', '.join(choices)}")
        self._require(
            "rank",
            _is_count(self.rank, 1) or (_is_share(self.rank) and self.rank < 1),
            "an integer from 1 up, or a share above 0 and below 1",
        )
        self._require("energy", self.energy is None or _is_share(self.energy), "a share in (0, 1], or leave it unset")
        self._require("decay", _is_share(self.decay), "a number in (0, 1]")
        self._require("center", isinstance(self.center, bool), "true or false")
        self._require("refresh", _is_count(self.refresh, 1), "an integer from 1 up")
        self._require("strength", self.strength == 0 or _is_share(self.strength), "a number from 0 to 1")
        self._require("warmup", _is_count(self.warmup, 0), "an integer from 0 up")
        if self.basis == "recent":
            for name, is_set in (("energy", self.energy), ("decay", self.decay < 1), ("center", self.center)):
                if is_set:
                    raise ValueError(
                        f"{name}={getattr(self, name)!r} tunes the PCA, but basis='recent' has none: "
                        f"use basis='pca', or leave {name} at its default"
                    )

    def _require(self, name: str, is_valid: bool, remedy: str) -> None:
        if not is_valid:
            raise ValueError(f"{name}={getattr(self, name)!r} is not valid: use {remedy}")

    def rank_limit(self, length: int) -> int:
        """The paper's d for vectors of this length. It stays below the length, so that something can be learned."""
        # The margin keeps 0.29 * 100 = 28.999... from rounding down.
        wanted = self.rank if self.rank >= 1 else max(1, self.rank * length + 1e-9)
        return min(int(wanted), length - 1)
