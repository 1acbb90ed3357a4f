"""The published runs, as the package ships them. `bench.reports.shipping` makes the file."""

import gzip
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from bench.reports.protocols import Peers, nearest, peers_among, why_apart
from bench.reports.records import Run
from bench.runs.alignment import aligned
from bench.runs.record import Record
from bench.runs.spec import RunSpec

SHIPPED = Path(__file__).with_name("published.jsonl.gz")


class PublishedRun(Run):
    """It carries the little that a report needs of its folder."""

    folder: Path = Path()
    bundled: str
    """The bundled experiment that its own extends."""
    within: bool
    logged: dict[str, tuple[list[int], list[float]]]
    """The steps and values of each curve that a report draws."""

    @property
    def is_own(self) -> bool:
        return False

    @property
    def has_scores(self) -> bool:
        return False

    @cached_property
    def is_within(self) -> bool:
        return self.within

    @cached_property
    def curves(self) -> pd.DataFrame | None:
        points = [(*point, name) for name, curve in self.logged.items() for point in zip(*curve, strict=True)]
        return pd.DataFrame(points, columns=["step", "value", "metric"]) if points else None


def published_runs() -> list[PublishedRun]:
    return [PublishedRun.parse(line) for line in gzip.decompress(SHIPPED.read_bytes()).splitlines()]


def why_not_published(own: Peers, published: Sequence[Peers]) -> str | None:
    """Names what keeps the runs from the nearest published table."""
    if (other := nearest(own, published)) is None:
        return None
    return why_apart(own, other, f"the published {other.published} runs")


def notes_before_training(bundled: str, specs: Sequence[RunSpec]) -> list[str]:
    """A note if the runs extend the bundled experiment of published ones, and yet cannot share their table."""
    if not bundled:
        return []
    published = [run for run in published_runs() if run.bundled == bundled]
    planned = [Run(folder=Path(), **Record.begun(spec).document()) for spec in specs if spec.seed == specs[0].seed]
    groups = peers_among(aligned([*published, *planned]))
    (own,) = (group for group in groups if group.has_own_runs)
    if own.published:
        return []
    note = why_not_published(own, [group for group in groups if group is not own])
    return [note] if note else []
