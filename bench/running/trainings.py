"""Runs that differ only after their training do it once."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench.runs import folder as files
from bench.runs.spec import RunSpec


class Trainings:
    """`finished` has a folder for each training that is done."""

    def __init__(self, out: Path, finished: Mapping[str, Path]) -> None:
        self.out, self.finished = out, dict(finished)
        self.under_way: set[str] = set()
        self.lock = threading.Lock()

    @contextmanager
    def claimed(self, spec: RunSpec) -> Iterator[RunSpec | None]:
        """The spec, with the run whose supernet it can take. None while another slot is training that supernet."""
        if (training := spec.training_id) is None:
            yield spec
            return
        with self.lock:
            source = self.finished.get(training)
            is_mine = source is None and training not in self.under_way
            if is_mine:
                self.under_way.add(training)
        if not is_mine:
            yield None if source is None else replace(spec, trained_in=source.name)
            return
        try:
            yield spec
        finally:
            with self.lock:
                self.note(self.out / spec.folder_name)
                self.under_way.remove(training)

    def note(self, folder: Path) -> None:
        record = files.finished_record(folder)
        if record and record.training and (folder / files.CHECKPOINT).exists():
            self.finished.setdefault(record.training, folder)

    def is_known(self, spec: RunSpec) -> bool:
        return spec.training_id in self.under_way or spec.training_id in self.finished
