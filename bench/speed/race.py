"""Interleaved timings, so that a machine whose speed drifts treats all contestants alike."""

import multiprocessing
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.measuring.memory import peak_resident_bytes
from bench.space.architecture import ALL, CONV3, EDGES, Architecture, expression
from bench.speed.contestants import Contestant, build
from bench.training.hardware import DTYPES, describe, native_precision

LARGEST = (CONV3,) * len(EDGES)
WARM_UP = [LARGEST, (1, 2, 4, 2, 4, 3)]
MATRIX_SIDE = {"cpu": 2048, "cuda": 8192}


def race(device_name: str, threads: int, steps: int, scored: int) -> dict[str, Any]:
    device, rng = torch.device(device_name), np.random.default_rng(0)
    precisions = list(dict.fromkeys(["fp32", native_precision(device_name)]))
    names = [f"{who} {precision}" for precision in precisions for who in ("xautodl", "ours")]
    names.append(f"ours+ogl {precisions[-1]}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = dict(zip(names, fresh.map(partial(_cold_start, device=device, threads=threads), names), strict=True))

    torch.set_num_threads(threads)
    contestants = {name: build(name, device) for name in names}
    cells = [ALL[at] for at in rng.choice(len(ALL), steps)]
    # OGL costs most once its spaces are full, which takes every convolution some steps.
    for cell in [LARGEST, (2,) * len(EDGES)] * 10:
        contestants[names[-1]].step(cell)
    step_seconds = _interleaved({name: each.step for name, each in contestants.items()}, cells, device)

    # We score one architecture of each class that computes the same, and xautodl scores every one. Drawn from all
    # architectures, a class turns up in proportion to its size, so dividing by that size gives our unbiased total.
    classes = [expression(cell, shared_weights=True) for cell in ALL]
    _, group, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    drawn = rng.choice(len(ALL), scored)
    scorers = {name: each.score for name, each in contestants.items() if "+" not in name}
    score_seconds = _interleaved(scorers, [ALL[at] for at in drawn], device)

    operations = _operations(contestants["ours fp32"], cells)
    floors = {precision: operations / _matrix_rate(device, DTYPES[precision]) for precision in precisions}
    for name, row in rows.items():
        row |= {"step_seconds": fmean(step_seconds[name]), "floor_seconds": floors[name.split()[1]]}
        if name in score_seconds:
            shares = 1 / sizes[group[drawn]] if name.startswith("ours") else np.ones(scored)
            total = len(sizes) if name.startswith("ours") else len(ALL)
            row["score_seconds"] = fmean(score_seconds[name])
            row["space_seconds"] = total * float(np.average(score_seconds[name], weights=shares))
    return {"hardware": describe(device), "torch": str(torch.__version__), "threads": threads, "rows": rows}


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    start = perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return perf_counter() - start


def _interleaved(
    works: Mapping[str, Callable[[Architecture], None]], cells: Sequence[Architecture], device: torch.device
) -> dict[str, list[float]]:
    rounds = [
        {name: _seconds(partial(work, cell), device) for name, work in works.items()} for cell in [*WARM_UP, *cells]
    ]
    return {name: [each[name] for each in rounds[len(WARM_UP) :]] for name in works}


def _cold_start(name: str, device: torch.device, threads: int) -> dict[str, float]:
    """In a new process: the time from nothing to the end of the first step, and the memory of the largest cell."""
    torch.set_num_threads(threads)
    built: list[Contestant] = []
    seconds = _seconds(lambda: built.append(build(name, device)), device)
    seconds += _seconds(partial(built[0].step, LARGEST), device)
    built[0].score(LARGEST)
    memory = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else peak_resident_bytes()
    return {"start_seconds": seconds, "peak_bytes": memory}


def _operations(contestant: Contestant, cells: Sequence[Architecture]) -> float:
    """The mean floating-point operations of a step on live edges."""
    with FlopCounterMode(display=False) as counter:
        for cell in cells:
            contestant.step(cell)
    return counter.get_total_flops() / len(cells)


def _matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best rate of a large product, as a matrix product or as a convolution: on a CPU their libraries differ."""
    side = MATRIX_SIDE[device.type]
    matrix = torch.rand(side, side, device=device, dtype=dtype)
    image, kernels = matrix.view(1, side, 1, side).permute(0, 3, 1, 2), matrix.view(side, side, 1, 1)
    products = [lambda: matrix @ matrix, lambda: torch.conv2d(image, kernels)]
    return 2 * side**3 / min(_seconds(product, device) for product in products * 3)
