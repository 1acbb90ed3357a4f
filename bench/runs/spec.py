"""Everything that decides one run's result, and the identity that follows from it."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from bench.files import digest
from bench.runs.settings import SPACE, Sections, comparable

Kind = Literal["rank", "forget", "truth", "retrain"]


@dataclass(frozen=True)
class RunSpec:
    """Plain JSON values, so that a run can be sent to another process or machine."""

    kind: Kind
    experiment: str
    method: str
    seed: int
    device: str
    config: Sections
    protocol: str
    """A digest of the settings that all methods of the experiment share."""
    data: dict[str, str]
    table: dict[str, Any] | None
    defaults: dict[str, Any] = field(default_factory=dict)
    """Those of the settings in `config` that an earlier run may lack."""
    locators: list[str] = field(default_factory=list)
    """Where each part of the method is loaded from."""
    rankers: list[str] = field(default_factory=list)
    """The parts of `method` that are rankers."""
    sources: dict[str, str] = field(default_factory=dict)
    """The digest of each plug-in's source, and of a user's space."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """What the code computes in miniature: for the `sampler` alone, the whole `method`, and any `plug-ins`."""
    first_sources: dict[str, str] | None = None
    """The `sources` under which the first release recorded this run, or None if it computed something else."""
    tuning_trials: int = 0
    architectures: list[str] = field(default_factory=list)
    """Those that train alone, or those that a file lists for scoring."""
    harness: str = ""
    """A digest of the harness's own files. Where it is found again, the fingerprints need no second look."""
    training: str | None = None
    """A digest of the code and settings that decide the supernet, in a run that may share it with others."""
    trained_in: str | None = None
    """The folder, beside this run's, of a finished run with the same `training_id`."""
    stored_id: str | None = None
    """The id of a stored run that this one continues, in place of its own."""

    @cached_property
    def id(self) -> str:
        if self.stored_id:
            return self.stored_id
        named = [self.kind, self.method, self.seed, self.protocol, self.sources, self.architectures]
        inputs = [comparable(self.config, self.defaults), self.data["digest"], self.table and self.table["digest"]]
        return digest([*named, *inputs, self.tuning_trials, *([self.fingerprints] if self.fingerprints else [])])

    @property
    def training_id(self) -> str | None:
        inputs = [self.seed, self.data["digest"], self.sources.get(SPACE), self.device.partition(":")[0]]
        return self.training and digest([self.training, *inputs])

    @property
    def first_id(self) -> str | None:
        """The id that the first release gave this run, if it computed the same."""
        if self.first_sources is None:
            return None
        return replace(self, sources=self.first_sources, fingerprints={}, stored_id=None).id

    @property
    def folder_name(self) -> str:
        prefix = "" if self.kind == "rank" else f"{self.kind}-"
        return f"{prefix}{re.sub(r'[^A-Za-z0-9+_-]', '_', self.method)[:100]}-seed{self.seed}-{self.id}"


def protocol_of(kind: Kind, shared: Sections, defaults: dict[str, Any], device: str) -> str:
    """Monitoring changes no result, and is left out."""
    measured = {section: values for section, values in comparable(shared, defaults).items() if section != "monitor"}
    return digest([kind, measured, device.partition(":")[0]])
