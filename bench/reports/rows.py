"""A row is one method with one set of settings, over its seeds."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from bench.files import digest
from bench.reports.records import Run
from bench.reports.statistics import BySeed, Estimate, estimate
from bench.runs.settings import SHARED_SECTIONS

MOST_TYPED_DIGITS = 10
PRECISION = "train.precision"
PUBLISHED = "‡"


@dataclass(eq=False)
class Row:
    """`bench.reports.labels` fills in what it is called."""

    runs: list[Run]
    unmarked: str = ""
    """Its method, and the settings that set it apart."""
    marks: list[str] = field(default_factory=list)
    """Its precision and device, where other rows have others."""
    label: str = ""
    """Those two together, or what the author calls it."""
    name: str = ""
    """The label for a reader: a plug-in goes by its class."""
    aliases: dict[str, int] = field(default_factory=dict)
    """What it answers to, in lower case. The larger the number, the more rows may share the alias."""
    has_other_code: bool = False
    """Whether another row has the same method and settings."""

    @property
    def title(self) -> str:
        """As it heads a line of a table or a figure."""
        return f"{self.name} {PUBLISHED}" if self.published_seeds else self.name

    @cached_property
    def published_seeds(self) -> int:
        return len({run.seed for run in self.runs if run.published})

    @property
    def has_own_runs(self) -> bool:
        return any(run.is_own for run in self.runs)

    @property
    def device(self) -> str:
        return self.runs[0].device

    @property
    def method(self) -> str:
        return self.runs[0].method

    @property
    def sampler(self) -> str:
        return self.method.partition("+")[0]

    def plainer_method(self, among: Container[str]) -> str:
        """Its sampler, with its rankers if that is another method of these: their gain is not its add-ons'."""
        ranked = "+".join([self.sampler, *self.runs[0].rankers])
        return ranked if ranked != self.method and ranked in among else self.sampler

    @property
    def trains_nothing(self) -> bool:
        return any(run.metric("steps") == 0 for run in self.runs)

    @property
    def settings(self) -> dict[str, Any]:
        return self.runs[0].settings

    @cached_property
    def spelled(self) -> dict[str, str]:
        return {key: spell(value) for key, value in self.settings.items()}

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

    @property
    def sampler_code(self) -> str | None:
        """Equal for rows whose samplers compute the same."""
        return self.runs[0].fingerprints.get("sampler")

    def count(self, status: str) -> int:
        return sum(run.status == status for run in self.runs)

    def values(self, key: str) -> BySeed:
        return by_seed((run.seed, run.metric(key)) for run in self.finished)

    def estimate(self, key: str) -> Estimate | None:
        return estimate(self.values(key).values(), stopped=self.was_stopped)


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
    return [Row(group) for group in group_runs(runs, row_identity)]


def row_identity(run: Run) -> list[Any]:
    """The precision is among the settings, so runs in two precisions are never averaged."""
    return [run.method, run.comparable_settings, run.sources, _computed(run), run.device]


def _computed(run: Run) -> list[str | None]:
    return [run.fingerprints.get(name) for name in ("method", "plug-ins")]


def shared_settings(run: Run) -> dict[str, Any]:
    """The settings that belong to no method."""
    return {key: value for key, value in run.settings.items() if key.partition(".")[0] in SHARED_SECTIONS}


def varying_keys(runs: Iterable[Run]) -> list[str]:
    """The settings that have several values among the runs."""
    spelled = {(key, spell(value)) for run in runs for key, value in run.settings.items()}
    return sorted(key for key, count in Counter(key for key, _ in spelled).items() if count > 1)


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
