"""A few steps of a plug-in on noise, so that a broken one is refused before any run starts."""

import io
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np
import torch

from bench.data.images import Images, Split
from bench.jobs.ranking import checked_pick
from bench.training import randomness
from bench.training.settings import NetworkSettings, TrainSettings
from bench.training.trainer import Trainer, Workload
from methods.contract import Judge
from methods.errors import DivergedError, UserError
from methods.registry import LoadedPart

_STEPS = 2


def rehearse(method: str, parts: list[LoadedPart], config: dict[str, Any], *, in_turns: bool) -> None:
    cpu, rng = torch.device("cpu"), np.random.default_rng(0)
    noise = Split(rng.integers(256, size=(16, 8, 8, 3), dtype=np.uint8), np.arange(16) % 2)
    workload = Workload(
        Images("noise", noise, noise, noise, 2, (128,) * 3, (64,) * 3, False, 0, ""), cpu, torch.float32
    )

    def build() -> Trainer:
        built = [(part.part, part.part.Settings(**config[part.section])) for part in parts]
        settings = TrainSettings(steps=_STEPS + 1, batch_size=8)
        return Trainer(workload, NetworkSettings(channels=2), settings, built, seed=0, in_turns=in_turns)

    callers_state = randomness.global_state(cpu)
    try:
        # Divergence fails a run, but breaks no contract.
        with suppress(DivergedError), redirect_stdout(io.StringIO()):
            trainer = build()
            for _ in range(_STEPS):
                trainer.step()
            trainer.take_curves()
            torch.save(trainer.state_dict(), stored := io.BytesIO())
            resumed = build()
            resumed.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
            resumed.step()
            checked_pick(resumed.method, Judge(lambda paths: rng.random(len(paths))))
    except Exception as error:
        raise UserError(
            f"The method '{method}' breaks the contract in a trial of {_STEPS + 1} steps: "
            f"{type(error).__name__}: {error}. Mend the plug-in."
        ) from error
    finally:
        randomness.restore_globals(callers_state, cpu)
