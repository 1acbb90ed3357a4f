"""One random stream for each purpose, so that no purpose can disturb another."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def stream(seed: int, purpose: str, *counters: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *counters])


def derived_seed(seed: int, purpose: str) -> int:
    return int(stream(seed, purpose).integers(2**32))


def seed_globals(seed: int) -> None:
    """The harness never draws from the global generators, but a plug-in may, and must still repeat and resume."""
    for seed_one in (torch.manual_seed, np.random.seed, random.seed):
        seed_one(derived_seed(seed, "global"))


def global_state(device: torch.device) -> dict[str, Any]:
    numpy: Any = np.random.get_state(legacy=False)
    numpy["state"]["key"] = numpy["state"]["key"].tolist()
    state = {"torch": torch.get_rng_state(), "numpy": numpy, "python": random.getstate()}
    return state | ({"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {})


def restore_globals(state: dict[str, Any], device: torch.device) -> None:
    torch.set_rng_state(state["torch"])
    np.random.set_state(state["numpy"])
    random.setstate(state["python"])
    if device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"], device)


@contextmanager
def seeded_apart(seed: int) -> Iterator[None]:
    """Seeds the global generators for a while, and then puts them back as they were."""
    device = torch.device("cuda" if torch.cuda.is_initialized() else "cpu")
    state = global_state(device)
    seed_globals(seed)
    try:
        yield
    finally:
        restore_globals(state, device)
