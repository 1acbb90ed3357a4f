"""A few steps of a plug-in on noise, so that a broken one is refused before any run starts."""

import io
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from typing import NamedTuple

import torch

from bench.devices.faults import is_machine_fault
from bench.files import digest
from bench.jobs.job import split_off_rankers
from bench.jobs.miniature import CoarseJury, checksum, isolated, made_up_scores, noise
from bench.jobs.ranking import checked
from bench.measuring.fresh import FreshNetworks
from bench.measuring.rankers import Rankers
from bench.runs.settings import Sections
from bench.spaces.space import Shape, Space
from bench.training.batches import Pixels
from bench.training.settings import NetworkSettings, TrainSettings
from bench.training.trainer import Trainer, Workload
from methods.contract import Judge
from methods.errors import DivergedError, UserError
from methods.loading import printing_to_stderr
from methods.ranking import RankerContext
from methods.registry import LoadedPart

_STEPS = 3
PATIENCE_SECONDS = 20.0
"""How long past the time limit a plug-in may take to load and rehearse."""


class Rehearsal(NamedTuple):
    checksum: str = ""
    """It sees what the source does not: a library or a file that the plug-in reads.

    It is empty for a plug-in that cannot run in float64, or that does not repeat itself.
    """
    alters_network: bool = False


def rehearse(
    method: str, parts: list[LoadedPart], config: Sections, space: Space, shape: Shape, *, in_turns: bool
) -> Rehearsal:
    # A user's space may work at no size but the run's own.
    images = noise(shape) if space.source else noise()
    network = NetworkSettings(**config["network"]) if space.source else NetworkSettings(channels=2)

    small = [(part.part, part.part.Settings(**part.part.Settings.in_miniature(config[part.section]))) for part in parts]
    own, rankers = split_off_rankers(small)

    def trial(dtype: torch.dtype) -> Rehearsal:
        def build() -> Trainer:
            workload, settings = (
                Workload(images, torch.device("cpu"), dtype),
                TrainSettings(steps=_STEPS, batch_size=20),
            )
            return Trainer(workload, network, settings, own, seed=0, build=space.supernet, in_turns=in_turns)

        # Divergence fails a run, but breaks no contract.
        with isolated(dtype), printing_to_stderr(), redirect_stdout(io.StringIO()), suppress(DivergedError):
            found, trainer = _steps_with_a_resume(build) if own else (Rehearsal(), None)
            if rankers:
                scores = _some_scores(rankers, trainer, space, shape, dtype)
                found = found._replace(checksum=digest([found.checksum, scores]))
            return found
        return Rehearsal()

    try:
        first = trial(torch.float32)
    except (Exception, SystemExit) as error:
        if is_machine_fault(error) and not isinstance(error, OSError):
            raise UserError(f"This machine cannot try '{method}' just now: {error}. Run the command again.") from error
        raise UserError(
            f"The method '{method}'{f' in the space {space.title!r}' if space.source else ''} breaks the contract "
            f"in a trial of {_STEPS} steps: {type(error).__name__}: {error}. Mend the plug-in."
        ) from error
    with suppress(Exception, SystemExit):
        if (found := trial(torch.float64)) == trial(torch.float64):
            return found
    return first._replace(checksum="")


def _steps_with_a_resume(build: Callable[[], Trainer]) -> tuple[Rehearsal, Trainer]:
    trainer = build()
    for _ in range(_STEPS - 1):
        trainer.step()
    loss = trainer.take_curves()["train_loss"]
    torch.save(trainer.state_dict(), stored := io.BytesIO())
    resumed = build()
    resumed.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    resumed.step()
    space = resumed.supernet.space
    pick = checked(resumed.method.pick(Judge(partial(made_up_scores, space))), space)
    # Coarser than a miniature's, since a plug-in may compute in float32 all the same.
    return Rehearsal(checksum([loss, *pick], resumed, decimals=4), resumed.supernet.is_altered()), resumed


def _some_scores(rankers: Rankers, trainer: Trainer | None, space: Space, shape: Shape, dtype: torch.dtype) -> str:
    images, paths = noise(shape), space.sequence()[:2]
    pixels = Pixels(images, images.train, torch.device("cpu"), dtype)

    def context(seed: int) -> RankerContext:
        return RankerContext(
            space.rules(shape),
            lambda size: FreshNetworks(space, pixels, shape.classes, size, seed),
            trainer.supernet if trainer else None,
            lambda name, asked: made_up_scores(space, asked),
            lambda: trainer.method.sampler.learned_gates() if trainer else None,
        )

    jury = CoarseJury(rankers, context, space, paths, 0)
    jury.scores(paths, lambda *_: None)
    return repr(jury.known)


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
