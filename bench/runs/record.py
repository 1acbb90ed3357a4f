"""The typed form of `result.json`."""

import json
import math
from dataclasses import asdict
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from bench.files import digest
from bench.runs.first_release import IMPLIED
from bench.runs.settings import Sections, comparable
from bench.runs.spec import Kind, RunSpec

FORMAT = 1
_ONLY_IF_SET = ("notice", "sequence", "rows")


class NewerFormatError(ValueError):
    """The record is whole, and a later release wrote it."""


class DataRecord(BaseModel):
    name: str
    digest: str


class TableRecord(DataRecord):
    is_nas_bench_201: bool
    noise: str | None = None


class OverlapRecord(BaseModel):
    shared: int
    steps: list[int]
    accuracy: list[float]

    @model_validator(mode="after")
    def _is_aligned(self) -> Self:
        if len(self.steps) != len(self.accuracy):
            raise ValueError("needs one accuracy for each step")
        return self


class SequenceRecord(BaseModel):
    cells: list[str] = Field(min_length=1)
    steps: int
    accuracy: list[list[float]]
    alone: list[float] | None = None
    overlap: list[OverlapRecord] | None = None

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        if any(len(each) != len(self.cells) for each in (self.accuracy, *self.accuracy, self.alone or self.cells)):
            raise ValueError("needs one accuracy for each turn and cell")
        return self


class Record(BaseModel):
    """The fields that it shares with `RunSpec` are explained there."""

    format: int = FORMAT
    id: str
    kind: Kind
    experiment: str = ""
    method: str
    rankers: list[str] = []
    seed: int
    config: Sections
    defaults: dict[str, Any] = IMPLIED
    protocol: str
    data: DataRecord
    table: TableRecord | None = None
    sources: dict[str, str] = {}
    fingerprints: dict[str, str] = {}
    first_sources: dict[str, str] | None = None
    training: str | None = None
    """The spec's `training_id`, unless the pick changed the weights."""
    tuning_trials: int = 0
    status: Literal["finished", "failed", "unfinished"]
    error: str | None = None
    notice: str | None = None
    selected: str | None = None
    metrics: dict[str, float | int | None] = {}
    references: dict[str, dict[str, float | None]] = {}
    provenance: dict[str, Any] = {}
    sequence: SequenceRecord | None = None
    """What a `forget` run measured."""
    rows: dict[str, list[float]] | None = None
    """A `truth` run's validation and test accuracy, by architecture."""

    @classmethod
    def begun(cls, spec: RunSpec, **fields: Any) -> Self:
        return cls.model_validate(
            {**asdict(spec), "id": spec.id, "training": spec.training_id, "status": "unfinished", **fields}
        )

    @classmethod
    def parse(cls, content: bytes, **fields: Any) -> Self:
        """Raises ValueError if it is damaged."""
        document = json.loads(content)
        if not isinstance(document, dict) or not isinstance(number := document.get("format"), int):
            raise ValueError("result.json is not the record of a run")
        if number > FORMAT:
            raise NewerFormatError(f"it has format {number}, and this version reads {FORMAT}; upgrade ogl-bench")
        return cls.model_validate(document | fields)

    def updated(self, **fields: Any) -> Self:
        """A copy, checked like a record that is read."""
        return self.model_validate(self.model_dump() | fields)

    def document(self) -> dict[str, Any]:
        return self.model_dump(exclude={name for name in _ONLY_IF_SET if getattr(self, name) is None})

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def comparable_settings(self) -> Sections:
        return comparable(self.config, self.defaults)

    @property
    def origin(self) -> str | None:
        """Tells this go at the run from those of other machines."""
        return self.provenance.get("origin")

    @cached_property
    def outcome(self) -> str | None:
        """A digest of what a finished run found, without its clocks and memory."""
        if not self.finished:
            return None
        found = {name: value for name, value in self.metrics.items() if not name.endswith(("_seconds", "_bytes"))}
        return digest([found, self.selected, self.sequence and self.sequence.model_dump()])

    def metric(self, key: str) -> float | None:
        value = self.metrics.get(key)
        return value if value is not None and math.isfinite(value) else None
