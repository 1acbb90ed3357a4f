"""A GPU's fast path is taken only where it proves itself, against the plain path on the same card."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from time import perf_counter
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from bench.training.settings import GpuSettings
from bench.training.trainer import Trainer
from methods.precision import exact_float32

WARM_STEPS, TIMED_STEPS = 2, 5
LEEWAY = 3
"""The fast path may be this many times as far from exact arithmetic as the plain one is, and `LEAST_ERROR` more."""
LEAST_ERROR = 0.01
MOST_ERROR = 0.5
"""Whatever the plain path's error is. Gradients of zero would be 100% off."""


class NewTrainer(Protocol):
    """Each has its own weights and batches, so the run's own are not touched."""

    def __call__(self, gpu: GpuSettings, *, shallow: bool = False) -> Trainer: ...


Score = Callable[[Trainer, GpuSettings], float]
"""An architecture's validation loss."""


class Verdict(NamedTuple):
    gpu: GpuSettings
    notice: str | None = None
    """Why these are not the settings that were asked for."""


class _Showing(NamedTuple):
    error: float
    loss: float
    seconds: float


def proven(wanted: GpuSettings, new_trainer: NewTrainer, score: Score) -> Verdict:
    """If only compiling fails, as it does without a compiler, the graph is still worth a trial."""
    plain, reasons = wanted.model_copy(update={"fast": False}), list[str]()
    plain_showing = cache(lambda: _showing(new_trainer, plain, score))
    for gpu in dict.fromkeys([wanted, wanted.model_copy(update={"compile": False})]):
        try:
            if new_trainer(gpu, shallow=True).replay is None:
                return Verdict(plain)
            reason = _objection(plain_showing(), _showing(new_trainer, gpu, score), gpu)
        except Exception as error:  # noqa: BLE001 - if the plain path is at fault, the run itself will say so
            cause = str(error).strip().partition("\n")[0]
            reason = f"raised {type(error).__name__}: {cause[:200]}"
        if reason is None:
            return Verdict(gpu, f"It does without gpu.compile, since {reasons[0]}." if reasons else None)
        reasons.append(f"the {'compiled' if gpu.compile else 'fast'} path {reason}")
    return Verdict(plain, f"It takes the plain path, since {', and '.join(reasons)}.")


def _objection(plain: _Showing, fast: _Showing, gpu: GpuSettings) -> str | None:
    if not fast.error <= min(LEEWAY * plain.error + LEAST_ERROR, MOST_ERROR):
        return f"had gradients that were {fast.error:.1%} off, where the plain path's were {plain.error:.1%}"
    if not abs(fast.loss - plain.loss) <= LEAST_ERROR * plain.loss:
        return f"scored a loss of {fast.loss:.4g}, where the plain path scored {plain.loss:.4g}"
    # A clock must not decide the bits of a run that is meant to repeat.
    if fast.seconds >= plain.seconds and not gpu.deterministic:
        return f"took {1000 * fast.seconds:.1f} ms a step, where the plain path took {1000 * plain.seconds:.1f}"
    return None


def _showing(new_trainer: NewTrainer, gpu: GpuSettings, score: Score) -> _Showing:
    # Through 15 untrained cells, the rounding of bf16 alone can turn a gradient by more than any fault would.
    shallow, trainer = new_trainer(gpu, shallow=True), new_trainer(gpu)
    found, exact = _gradient(shallow, exact=False), _gradient(shallow, exact=True)
    error, loss = ((found - exact).norm() / exact.norm()).item(), score(trainer, gpu)
    for count in (WARM_STEPS, TIMED_STEPS):
        start = perf_counter()
        for _ in range(count):
            trainer.step(trainer.settings.lr)
        trainer.take_curves()  # Waits for the card, and raises if the steps diverged.
    return _Showing(error, loss, (perf_counter() - start) / TIMED_STEPS)


def _gradient(trainer: Trainer, *, exact: bool) -> Tensor:
    """Of two paths, so that a graph which ignores its inputs is found out."""
    supernet, size = trainer.supernet, trainer.feed.batch_size
    batches = trainer.feed.pixels.fixed_batches(2 * size, size)
    gradients: list[Tensor] = []
    with exact_float32() if exact else nullcontext():
        for (images, labels, _), path in zip((batches[0], batches[-1]), supernet.space.sequence()[1:], strict=False):
            logits = supernet.logits(images.to(trainer.dtype), path, None) if exact else supernet(images, path)
            loss = torch.nn.functional.cross_entropy(logits, labels)
            gradients += torch.autograd.grad(loss, trainer.method.weights, materialize_grads=True)
    return torch.cat([each.flatten() for each in gradients])
