"""Which runs may share a table, and what keeps two tables apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.reports.records import Run
from bench.reports.rows import group_runs, shared_settings, spell
from bench.runs.settings import PLACES, SHARED_SECTIONS, SPACE, Sections
from bench.runs.spec import protocol_of

MOST_DIFFERENCES_NAMED = 5
ROUNDING = ("precision", "threads")
"""The `train` settings that change how a run rounds, and not what it computes. So does all of `gpu`."""


@dataclass(frozen=True)
class Peers:
    """Runs of one kind, data set and table, whose protocols differ at most in how they round."""

    runs: list[Run]
    typical: Run
    """One whose method overrides no shared setting, if there is one."""

    @property
    def has_own_runs(self) -> bool:
        return any(run.is_own for run in self.runs)

    @cached_property
    def published(self) -> str:
        """The name under which some of the runs were published, if any was."""
        return next((run.published for run in self.runs if run.published), "")


def peers_among(runs: Sequence[Run]) -> list[Peers]:
    """Of one kind and data set, the table with the most runs comes first."""
    by_protocol = {same[0].protocol: same for same in group_runs(runs, lambda run: run.protocol)}
    # A record has only the digest of its protocol, and its method's overrides may hide the settings behind it.
    plain = {
        protocol: run
        for protocol, same in by_protocol.items()
        if (run := next((run for run in same if _protocol(_shared(run), run) == protocol), None))
    }
    families = {protocol: _family(run) for protocol, run in plain.items()}
    known = {family: _shared(plain[protocol]) for protocol, family in families.items()}
    for protocol in by_protocol.keys() - plain.keys():
        run = by_protocol[protocol][0]
        fitting = (name for name, shared in known.items() if _protocol(_rounded_as(run, shared), run) == protocol)
        families[protocol] = next(fitting, protocol)

    def identity(run: Run) -> object:
        inputs = [run.data.digest, run.table and run.table.digest]
        return [run.kind != "rank", run.data.name, families[run.protocol], *inputs]

    def place(group: list[Run]) -> tuple[bool, str, int]:
        return group[0].kind != "rank", group[0].data.name, -len(group)

    return [
        Peers(group, next((plain[run.protocol] for run in group if run.protocol in plain), group[0]))
        for group in sorted(group_runs(runs, identity), key=place)
    ]


def differences(here: Peers, there: Peers) -> list[str]:
    """Each thing that keeps the two from sharing a table, as a clause."""
    ours, theirs = here.typical, there.typical
    found = []
    if ours.data.name != theirs.data.name:
        found.append(f"the data is {ours.data.name} here and {theirs.data.name} there")
    elif ours.data.digest != theirs.data.digest and ours.settings.get("data.size") == theirs.settings.get("data.size"):
        found.append("the images differ")
    elif ours.space_name == theirs.space_name and _truth(ours) != _truth(theirs):
        found.append(f"the ground truth is {_truth(ours)} here and {_truth(theirs)} there")
    if ours.space_name == theirs.space_name and ours.sources.get(SPACE) != theirs.sources.get(SPACE):
        found.append("the code of the space differs")
    keys = [key for key in shared_settings(ours) | shared_settings(theirs) if key not in PLACES]
    if any(run.settings.get("train.steps") is not None for run in (ours, theirs)):  # it replaces the epochs
        keys = [key for key in keys if key != "train.epochs"]
    clauses = {
        key: f"{key} is {spell(ours.settings.get(key))} here and {spell(theirs.settings.get(key))} there"
        for key in keys
        if ours.settings.get(key) != theirs.settings.get(key) and not key.startswith(("monitor.", "gpu."))
    }
    found += [clause for key, clause in clauses.items() if key.removeprefix("train.") not in ROUNDING]
    return found or list(clauses.values()) or ["a method's overrides hide the setting that differs"]


def nearest(here: Peers, others: Iterable[Peers]) -> Peers | None:
    """Of the same kind, and in the same space if any is."""

    def distance(other: Peers) -> tuple[bool, int]:
        return other.typical.space_name != here.typical.space_name, len(differences(here, other))

    return min((other for other in others if other.typical.kind == here.typical.kind), key=distance, default=None)


def why_apart(here: Peers, there: Peers, name: str) -> str:
    """`name` is what to call the runs of `there`."""
    found = differences(here, there)
    more = len(found) - MOST_DIFFERENCES_NAMED
    clauses = [*found[:MOST_DIFFERENCES_NAMED], *[f"and {more} more"] * (more > 0)]
    return f"These runs cannot share a table with {name}: {'; '.join(clauses)}."


def _truth(run: Run) -> str:
    return f"{run.table.name}, digest {run.table.digest[:8]}," if run.table else "none"


def _shared(run: Run) -> Sections:
    shared = {section: values for section, values in run.config.items() if section in SHARED_SECTIONS}
    return shared | ({SPACE: shared[SPACE] | {"source": source}} if (source := run.sources.get(SPACE)) else {})


def _protocol(shared: Sections, run: Run) -> str:
    return protocol_of(run.kind, shared, run.defaults, run.device)


def _family(run: Run) -> str:
    return protocol_of(run.kind, without_rounding(_shared(run)), run.defaults, "")


def without_rounding(shared: Sections) -> Sections:
    train = {name: value for name, value in shared.get("train", {}).items() if name not in ROUNDING}
    return shared | {"train": train, "gpu": {}}


def _rounded_as(run: Run, shared: Sections) -> Sections:
    own = {name: value for name, value in run.config.get("train", {}).items() if name in ROUNDING}
    return shared | {"train": shared.get("train", {}) | own, "gpu": run.config.get("gpu", {})}
