"""One run, from its spec or its checkpoint to its record."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from bench.devices.faults import is_machine_fault
from bench.files import set_aside
from bench.jobs.fingerprints import LOADED_HARNESS, fingerprints
from bench.jobs.job import Pulse, load_inputs, require_unchanged
from bench.jobs.kinds import JOBS
from bench.measuring.memory import peak_resident_bytes
from bench.running.options import Options
from bench.running.provenance import provenance
from bench.runs import folder as files
from bench.runs.checkpoint import DamagedCheckpointError, load_checkpoint, save_checkpoint
from bench.runs.lock import run_lock
from bench.runs.record import FORMAT, NewerFormatError, Record
from bench.runs.spec import RunSpec
from methods.errors import DivergedError, UserError
from methods.registry import load_part

PROGRESS_SECONDS = 0.25

Listener = Callable[[dict[str, Any]], None]
"""Given `phase`, `done`, `total` and the `curves` that are new, a few times a second."""


class _Stopped(BaseException):
    """Not an Exception, so that it passes through a plug-in's handlers."""


class _CannotContinue(UserError):
    """The folder is left as it is."""


def execute(
    spec: RunSpec,
    folder: Path,
    listener: Listener = lambda event: None,
    should_stop: Callable[[], bool] = lambda: False,
    checkpoint_seconds: float = Options.checkpoint_seconds,
    pulse: Pulse = lambda: None,
) -> Record:
    """It sets the process's thread count and global seeds, so it wants a process of its own.

    Raises `filelock.Timeout` if another process is doing this run.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with run_lock(folder):
        try:
            earlier = _earlier_record(folder)
        except (NewerFormatError, OSError) as error:
            return Record.begun(spec, error=f"{folder.name} is left as it is: {error}.")
        if earlier and earlier.finished:
            return earlier
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        origin = earlier.origin if earlier else uuid.uuid4().hex[:16]
        record = Record.begun(spec, provenance={"origin": origin})
        try:
            record = record.updated(provenance=provenance(torch.device(spec.device)) | record.provenance)
            if earlier is None:
                # At once, so that reports know of a run whose process dies as it starts.
                files.write_record(folder, record)
            _require_planned_code(spec)
            torch.set_num_threads(spec.config["train"]["threads"])
            run = _Supervised(spec, folder, listener, should_stop, checkpoint_seconds, pulse)
            record = record.updated(**run.restore())
            files.write_record(folder, record)
            finished = record.updated(**run.to_end(), status="finished")
            files.write_record(folder, finished)
            return finished
        except _Stopped:
            return record
        except _CannotContinue as error:
            return record.updated(error=str(error))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - whatever a plug-in raises ends its run alone
            record = record.updated(**_blame(error))
        with suppress(OSError):
            files.write_record(folder, record)
        return record


def _earlier_record(folder: Path) -> Record | None:
    """A damaged one is set aside, and the run then goes on from its checkpoint."""
    try:
        return Record.parse((folder / files.RESULT).read_bytes())
    except NewerFormatError:
        raise
    except (FileNotFoundError, ValueError):
        set_aside([folder / files.RESULT], "damaged")
        return None


def _require_planned_code(spec: RunSpec) -> None:
    """The harness may be edited while a command runs, and a node may hold another version."""
    if spec.harness != LOADED_HARNESS:
        found = fingerprints(spec.kind, [load_part(locator) for locator in spec.locators], spec.config)
        require_unchanged("code of ogl-bench", spec.fingerprints | found, spec.fingerprints)


def _blame(error: BaseException) -> dict[str, Any]:
    """A fault of the machine is not the method's: such a run does not count as failed."""
    if isinstance(error, UserError) or is_machine_fault(error):
        return {"error": str(error) or type(error).__name__}
    if isinstance(error, DivergedError):
        return {"status": "failed", "error": str(error)}
    logging.getLogger(__name__).error("The run failed.", exc_info=error)
    return {"status": "failed", "error": f"{type(error).__name__}: {error}"}


class _Supervised:
    """Reports a job's progress, saves it now and then, and stops it when asked."""

    def __init__(
        self,
        spec: RunSpec,
        folder: Path,
        listener: Listener,
        should_stop: Callable[[], bool],
        checkpoint_seconds: float,
        pulse: Pulse,
    ) -> None:
        self.folder, self.listener, self.should_stop = folder, listener, should_stop
        self.checkpoint_seconds = checkpoint_seconds
        self.saved_at, self.reported_at, self.curves_reported = time.monotonic(), 0.0, 0
        self.job, self.peak_memory = JOBS[spec.kind](spec, load_inputs(spec), pulse), 0

    def restore(self) -> dict[str, str]:
        """Returns any notice for the record. A checkpoint that does not load is never written over."""
        path = self.folder / files.CHECKPOINT
        try:
            if path.exists():
                state = load_checkpoint(path)
                self.job.load_state_dict(state["job"])
                self.peak_memory = state["peak_memory"]
            elif source := self.job.spec.trained_in:
                self._take_training(source)
        except DamagedCheckpointError as error:
            mark = set_aside([path], "damaged")
            notice = f"Its checkpoint is damaged ({error}), so the run starts again. The file is kept as {mark}."
            logging.getLogger(__name__).warning(notice)
            return {"notice": notice}
        except Exception as error:
            remedy = "Run the command again"
            if not is_machine_fault(error):
                remedy += ". If it still does not load, move it away or use --force, and the run starts anew"
            raise _CannotContinue(f"{path} did not load, and is left as it is: {error!r}. {remedy}.") from error
        return {}

    def _take_training(self, source: str) -> None:
        try:
            state = load_checkpoint(self.folder.parent / source / files.CHECKPOINT)
        except (FileNotFoundError, DamagedCheckpointError):
            return  # The run trains for itself, to the same end.
        self.job.take_training(state["job"], source)
        self.peak_memory = state["peak_memory"]

    def to_end(self) -> dict[str, Any]:
        try:
            outcome = self.job.run(self._tick)
        except DivergedError:
            files.write_curves(self.folder, self.job.curves)
            raise
        self._save()
        if outcome.scores:
            files.write_scores(self.folder, outcome.scores)
        metrics = outcome.metrics | {f"{name}_seconds": seconds for name, seconds in self.job.clocks.seconds.items()}
        metrics["peak_memory_bytes"] = self.peak_memory
        if (device := self.job.workload.device).type == "cuda":
            metrics["peak_device_memory_bytes"] = torch.cuda.max_memory_allocated(device)
        return outcome.fields | {"metrics": metrics}

    def _tick(self, phase: str, done: int, total: int) -> None:
        now = time.monotonic()
        if now - self.reported_at >= PROGRESS_SECONDS or done == total:
            self.peak_memory = max(self.peak_memory, peak_resident_bytes())
            curves = self.job.curves[self.curves_reported :]
            self.reported_at, self.curves_reported = now, len(self.job.curves)
            self.listener({"phase": phase, "done": done, "total": total, "curves": curves})
        if self.should_stop():
            self._save()
            raise _Stopped
        if now - self.saved_at >= self.checkpoint_seconds:
            self._save()

    def _save(self) -> None:
        self.job.pulse()
        with self.job.clocks.running("checkpoint"):
            self.peak_memory = max(self.peak_memory, peak_resident_bytes())
            state = {"format": FORMAT, "job": self.job.state_dict(), "peak_memory": self.peak_memory}
            save_checkpoint(self.folder / files.CHECKPOINT, state)
            files.write_curves(self.folder, self.job.curves)
        self.saved_at = time.monotonic()
