"""Everything that decides one run's result, and the identity that follows from it."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from bench.files import digest

Kind = Literal["rank", "forget", "truth"]
IMPLIED = {"train.crop": True}
"""Settings that a run folder may lack, and the value that it then has. That value is no part of an identity."""


@dataclass(frozen=True)
class RunSpec:
    """Plain JSON values, so that a run can be sent to another process or machine."""

    kind: Kind
    experiment: str
    method: str
    seed: int
    device: str
    config: dict[str, dict[str, Any]]
    """Every setting that the run reads, resolved."""
    protocol: str
    """A digest of the settings that all methods of the experiment share."""
    data: dict[str, str]
    table: dict[str, Any] | None
    locators: list[str] = field(default_factory=list)
    """Where each part of the method is loaded from."""
    sources: dict[str, str] = field(default_factory=dict)
    """The digest of each plug-in's source."""
    tuning_trials: int = 0
    architectures: list[str] = field(default_factory=list)
    """Those that a `truth` run trains."""

    @cached_property
    def id(self) -> str:
        table = self.table and self.table["digest"]
        settled = [self.kind, self.method, self.seed, self.protocol, self.sources, self.architectures]
        return digest([*settled, identifying(self.config), self.data["digest"], table, self.tuning_trials])

    @property
    def folder_name(self) -> str:
        prefix = "" if self.kind == "rank" else f"{self.kind}-"
        return f"{prefix}{re.sub(r'[^A-Za-z0-9+_-]', '_', self.method)[:100]}-seed{self.seed}-{self.id}"


def identifying(config: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {
        section: {name: value for name, value in values.items() if (f"{section}.{name}", value) not in IMPLIED.items()}
        for section, values in placeless(config).items()
    }


def placeless(config: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Without the paths of the images and the table, for which their digests stand."""
    return config | {"data": {"size": config["data"]["size"]}}
