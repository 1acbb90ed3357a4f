"""A row is one method with one set of settings, over its seeds."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from bench.files import digest
from bench.reports.records import Run
from bench.reports.statistics import BySeed, Estimate, estimate
from bench.runs.settings import SHARED_SECTIONS

MOST_TYPED_DIGITS = 10


@dataclass(eq=False)
class Row:
    runs: list[Run]
    label: str = ""
    has_other_code: bool = False
    """Whether another row has the same method and settings."""

    @property
    def method(self) -> str:
        return self.runs[0].method

    @property
    def sampler(self) -> str:
        return self.method.partition("+")[0]

    @property
    def trains_nothing(self) -> bool:
        return any(run.metric("steps") == 0 for run in self.runs)

    @property
    def settings(self) -> dict[str, Any]:
        return self.runs[0].settings

    @cached_property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.finished]

    @property
    def seeds(self) -> int:
        return len({run.seed for run in self.finished})

    @property
    def tuning_trials(self) -> int:
        return max(run.tuning_trials for run in self.runs)

    @property
    def is_paired(self) -> bool:
        """Methods on one seed stay close through a short sequence of cells, but drift apart in training a supernet."""
        return self.runs[0].kind == "forget"

    @property
    def was_stopped(self) -> bool:
        """Whether seeds were added until an interval was narrow enough."""
        return any(run.is_within for run in self.runs)

    @property
    def code(self) -> str:
        """Equal for rows with the same settings only if they compute the same."""
        return digest(_computed(self.runs[0]))[:6]

    def builds_on(self, other: "Row") -> bool:
        """Whether the other row's sampler computes what this one's does."""
        return self.runs[0].fingerprints.get("sampler") == other.runs[0].fingerprints.get("sampler")

    def count(self, status: str) -> int:
        return sum(run.status == status for run in self.runs)

    def values(self, key: str) -> BySeed:
        return by_seed((run.seed, run.metric(key)) for run in self.finished)

    def estimate(self, key: str) -> Estimate | None:
        return estimate(self.values(key).values(), stopped=self.was_stopped)

    def disagreements(self, other: "Row") -> int:
        """How many of the settings that both rows have are not the same."""
        return sum(other.settings.get(key, value) != value for key, value in self.settings.items())


def by_seed(values: Iterable[tuple[int, float | None]]) -> BySeed:
    """One value for each seed. Repeats of a seed, say on two machines, are no new evidence and are averaged."""
    repeats = defaultdict(list)
    for seed, value in values:
        if value is not None:
            repeats[seed].append(value)
    return {seed: fmean(each) for seed, each in repeats.items()}


def group_runs(runs: Iterable[Run], identity: Callable[[Run], Any]) -> list[list[Run]]:
    """The runs with an equal JSON value of `identity`, in an order that depends on those values alone."""
    groups = defaultdict(list)
    for run in runs:
        groups[json.dumps(identity(run), sort_keys=True)].append(run)
    return [groups[key] for key in sorted(groups)]


def group_rows(runs: Iterable[Run]) -> list[Row]:
    groups = group_runs(runs, lambda run: [run.method, run.comparable_settings, run.sources, _computed(run)])
    return [Row(group) for group in groups]


def _computed(run: Run) -> list[str | None]:
    return [run.fingerprints.get(name) for name in ("method", "plug-ins")]


def shared_settings(run: Run) -> dict[str, Any]:
    """The settings that belong to no method."""
    return {key: value for key, value in run.settings.items() if key.partition(".")[0] in SHARED_SECTIONS}


def spell(value: Any) -> str:
    """A setting's value as it is typed after --set."""
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def brief(value: Any) -> str:
    """Like `spell`, but a tuner's many digits are cut to three."""
    is_long = isinstance(value, float) and float(f"{value:.{MOST_TYPED_DIGITS}g}") != value
    return f"{float(f'{value:.3g}'):g}" if is_long else spell(value)


def commonest(values: Iterable[str]) -> str | None:
    """The value that occurs more often than any other, if one does."""
    (first, most), (_, next_most) = [*Counter(values).most_common(2), (None, 0), (None, 0)][:2]
    return first if most > next_most else None


def _majority(values: Sequence[str]) -> str | None:
    value, count = Counter(values).most_common(1)[0]
    return value if 2 * count > len(values) else None


def label_rows(
    rows: Sequence[Row], defaults: Mapping[str, Any] | None = None, always: Collection[str] = ()
) -> list[str]:
    """Label each row with its method and the settings that set it apart, and return those that go without saying.

    A value goes without saying if it is in `defaults`, or else if most rows have it. Keys in `always` are shown.
    """
    peers: dict[tuple[str, str], list[str]] = defaultdict(list)
    spelled = [{_peer_group(row, key): spell(value) for key, value in sorted(row.settings.items())} for row in rows]
    for settings in spelled:
        for group, value in settings.items():
            peers[group].append(value)
    defaults = defaults or {}
    usual: dict[tuple[str, str], str | None] = {}
    for (key, preset), values in peers.items():
        if key in always:
            usual[key, preset] = None
        elif len(set(values)) > 1:
            usual[key, preset] = spell(defaults[key]) if key in defaults and not preset else _majority(values)
    for row, settings in zip(rows, spelled, strict=True):
        shown = [key for (key, preset), value in settings.items() if usual.get((key, preset), value) != value]
        row.label = " ".join([row.method, *(f"{key}={brief(row.settings[key])}" for key in shown)])
    # Rows can differ in nothing but their code, or late digits.
    uses = Counter(row.label for row in rows)
    versions = Counter((row.label, digest(row.settings)) for row in rows)
    for row in rows:
        if uses[row.label] > 1:
            row.has_other_code = versions[row.label, digest(row.settings)] > 1
            row.label += f" (code {row.code})" if row.has_other_code else f" ({digest(row.settings)[:6]})"
    return sorted(f"{key}={value}{preset and f' in {preset}'}" for (key, preset), value in usual.items() if value)


def _peer_group(row: Row, key: str) -> tuple[str, str]:
    """A preset such as `ogl-guard` names its `ogl` settings already, so they are compared within that preset only."""
    family = key.partition(".")[0] + "-"
    return key, next((part for part in row.method.split("+") if part.startswith(family)), "")
