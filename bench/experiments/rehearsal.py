"""A few steps of a plug-in on noise, so that a broken one is refused before any run starts."""

import io
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress

import torch

from bench.jobs.miniature import checksum, isolated, made_up_scores, noise
from bench.jobs.ranking import checked_pick
from bench.runs.settings import Sections
from bench.training.faults import is_machine_fault
from bench.training.settings import NetworkSettings, TrainSettings
from bench.training.trainer import Trainer, Workload
from methods.contract import Judge
from methods.errors import DivergedError, UserError
from methods.registry import LoadedPart, printing_to_stderr

_STEPS = 3
PATIENCE_SECONDS = 20.0
"""How long past the time limit a plug-in may take to load and rehearse."""


def rehearse(method: str, parts: list[LoadedPart], config: Sections, *, in_turns: bool) -> str:
    """Returns a checksum of the steps, which sees what the source does not: a library or a file that the plug-in reads.

    It is empty for a plug-in that cannot run in float64, or that does not repeat itself.
    """

    def trial(dtype: torch.dtype) -> str:
        def build() -> Trainer:
            own = [
                (part.part, part.part.Settings(**part.part.Settings.in_miniature(config[part.section])))
                for part in parts
            ]
            workload, settings = (
                Workload(noise(), torch.device("cpu"), dtype),
                TrainSettings(steps=_STEPS, batch_size=20),
            )
            return Trainer(workload, NetworkSettings(channels=2), settings, own, seed=0, in_turns=in_turns)

        # Divergence fails a run, but breaks no contract.
        with isolated(dtype), printing_to_stderr(), redirect_stdout(io.StringIO()), suppress(DivergedError):
            return _steps_with_a_resume(build)
        return ""

    try:
        trial(torch.float32)
    except (Exception, SystemExit) as error:
        if is_machine_fault(error) and not isinstance(error, OSError):
            raise UserError(f"This machine cannot try '{method}' just now: {error}. Run the command again.") from error
        raise UserError(
            f"The method '{method}' breaks the contract in a trial of {_STEPS} steps: "
            f"{type(error).__name__}: {error}. Mend the plug-in."
        ) from error
    with suppress(Exception, SystemExit):
        if (found := trial(torch.float64)) == trial(torch.float64):
            return found
    return ""


def _steps_with_a_resume(build: Callable[[], Trainer]) -> str:
    trainer = build()
    for _ in range(_STEPS - 1):
        trainer.step()
    loss = trainer.take_curves()["train_loss"]
    torch.save(trainer.state_dict(), stored := io.BytesIO())
    resumed = build()
    resumed.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    resumed.step()
    # Coarser than a miniature's, since a plug-in may compute in float32 all the same.
    return checksum([loss, *checked_pick(resumed.method, Judge(made_up_scores))], resumed, decimals=4)


class _Overdue(BaseException):
    """Not an Exception, so that it passes through a plug-in's handlers."""


@contextmanager
def ended_after(deadline: float) -> Iterator[None]:
    """Interrupts plug-ins that hang in this process. It takes an alarm, which only a main thread on Unix has."""
    seconds = max(deadline - time.monotonic(), 0) + PATIENCE_SECONDS
    is_possible = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
    if seconds > 1e8 or not is_possible or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Overdue

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _Overdue:
        raise UserError("A plug-in was still loading, or in its trial, past the time limit. It may hang.") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
