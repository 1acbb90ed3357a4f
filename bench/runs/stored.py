"""The runs that an output folder holds already."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bench.runs.folder import CHECKPOINT, RESULT, find_record
from bench.runs.record import Record
from bench.runs.settings import comparable
from bench.runs.spec import Kind, RunSpec


class StoredRuns:
    def __init__(self, out: Path) -> None:
        self.out = out

    def continued(self, spec: RunSpec) -> RunSpec:
        """With the id of a run of the first release, if one lies here that computes the same."""
        if spec.first_id is None or self._holds(spec):
            return spec
        first = replace(spec, stored_id=spec.first_id)
        if not self._holds(first):
            return spec
        # Once a later release has gone on with it, its record says more exactly what it computes.
        record = find_record(self.out / first.folder_name)
        is_other_code = record and record.fingerprints and not _has_code_of(record, spec)
        return spec if is_other_code else first

    def why_not_used(self, spec: RunSpec) -> str | None:
        """Set for a run that starts anew beside one that differs from it in nothing but its code."""
        if self._holds(spec):
            return None
        for folder, record in self._records.get((spec.kind, spec.method, spec.seed), ()):
            if _has_inputs_of(record, spec) and not _has_code_of(record, spec):
                cause = "was made by other code"
                if not record.fingerprints and spec.sources and spec.first_sources is None:
                    cause = (
                        "is from ogl-bench 0.1, which did not record all of a plug-in's files, or score with its hooks"
                    )
                return f"starts anew, since {folder.name} {cause}. That folder is left as it is"
        return None

    def holds_protocol(self, protocol: str) -> bool:
        return any(record.protocol == protocol for found in self._records.values() for _, record in found)

    def trainings(self) -> dict[str, Path]:
        """A finished run of each training, where it still has its weights."""
        found = (each for same_seed in self._records.values() for each in same_seed)
        return {
            record.training: folder
            for folder, record in found
            if record.finished and record.training and (folder / CHECKPOINT).exists()
        }

    def _holds(self, spec: RunSpec) -> bool:
        return (self.out / spec.folder_name).is_dir()

    @cached_property
    def _records(self) -> dict[tuple[Kind, str, int], list[tuple[Path, Record]]]:
        records = defaultdict(list)
        for file in sorted(self.out.glob(f"*/{RESULT}")):
            if record := find_record(file.parent):
                records[record.kind, record.method, record.seed].append((file.parent, record))
        return records


def _has_inputs_of(record: Record, spec: RunSpec) -> bool:
    return (
        record.comparable_settings == comparable(spec.config, spec.defaults)
        and (record.protocol, record.tuning_trials) == (spec.protocol, spec.tuning_trials)
        and record.data.digest == spec.data["digest"]
        and (record.table and record.table.digest) == (spec.table and spec.table["digest"])
    )


def _has_code_of(record: Record, spec: RunSpec) -> bool:
    if record.fingerprints:
        return (record.fingerprints, record.sources) == (spec.fingerprints, spec.sources)
    return record.sources == spec.first_sources
