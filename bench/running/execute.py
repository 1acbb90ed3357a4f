"""One run, from its spec or its checkpoint to its record."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from bench.experiments import folder as files
from bench.experiments.spec import RunSpec
from bench.jobs.forgetting import ForgettingJob
from bench.jobs.job import Job
from bench.jobs.ranking import RankingJob
from bench.jobs.truth import TruthJob
from bench.measuring.memory import peak_resident_bytes
from bench.running.checkpoint import load_checkpoint, save_checkpoint
from bench.running.lock import run_lock
from bench.running.options import Options
from bench.running.provenance import provenance
from methods.errors import DivergedError, UserError

PROGRESS_SECONDS = 0.25
_JOBS: dict[str, Callable[[RunSpec], Job]] = {"rank": RankingJob, "forget": ForgettingJob, "truth": TruthJob}

Listener = Callable[[dict[str, Any]], None]
"""Given `phase`, `done`, `total` and the `curves` that are new, a few times a second."""


class _Stopped(BaseException):
    """Not an Exception, so that it passes through a plug-in's handlers."""


def execute(
    spec: RunSpec,
    folder: Path,
    listener: Listener = lambda event: None,
    should_stop: Callable[[], bool] = lambda: False,
    checkpoint_seconds: float = Options.checkpoint_seconds,
) -> dict[str, Any]:
    """Returns the result. It sets the process's thread count and global seeds, so it wants a process of its own.

    Raises `filelock.Timeout` if another process is doing this run.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with run_lock(folder):
        if finished := files.finished_result(folder):
            return finished
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        result = files.new_result(spec) | {"provenance": provenance(torch.device(spec.device))}
        try:
            files.write_result(folder, result)
            torch.set_num_threads(spec.config["train"]["threads"])
            run = _Supervised(spec, folder, listener, should_stop, checkpoint_seconds)
            finished = result | run.to_end() | {"status": "finished"}
            files.write_result(folder, finished)
            return finished
        except _Stopped:
            return result
        except (OSError, MemoryError, torch.OutOfMemoryError, UserError) as error:
            # The machine's fault, and not the method's: such a run does not count as failed.
            result["error"] = str(error) or type(error).__name__
        except DivergedError as error:
            result |= {"status": "failed", "error": str(error)}
        except Exception as error:
            logging.getLogger(__name__).exception("The run failed.")
            result |= {"status": "failed", "error": f"{type(error).__name__}: {error}"}
        with suppress(OSError):
            files.write_result(folder, result)
        return result


class _Supervised:
    """Reports a job's progress, saves it now and then, and stops it when asked."""

    def __init__(
        self,
        spec: RunSpec,
        folder: Path,
        listener: Listener,
        should_stop: Callable[[], bool],
        checkpoint_seconds: float,
    ) -> None:
        self.folder, self.listener, self.should_stop = folder, listener, should_stop
        self.checkpoint_seconds = checkpoint_seconds
        self.saved_at, self.reported_at, self.curves_reported = time.monotonic(), 0.0, 0
        self.job, self.peak_memory = _JOBS[spec.kind](spec), 0
        try:
            if state := load_checkpoint(folder / files.CHECKPOINT):
                self.job.load_state_dict(state["job"])
                self.peak_memory = state["peak_memory"]
        except torch.OutOfMemoryError:
            raise
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            # Whole, but another version's. The run would otherwise fail on it at every attempt.
            logging.getLogger(__name__).warning("The checkpoint does not fit (%r), so the run starts again.", error)
            self.job = _JOBS[spec.kind](spec)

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
        with self.job.clocks.running("checkpoint"):
            self.peak_memory = max(self.peak_memory, peak_resident_bytes())
            state = {"format": files.FORMAT, "job": self.job.state_dict(), "peak_memory": self.peak_memory}
            save_checkpoint(self.folder / files.CHECKPOINT, state)
            files.write_curves(self.folder, self.job.curves)
        self.saved_at = time.monotonic()
