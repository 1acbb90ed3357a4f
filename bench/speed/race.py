"""The `full` supernet beside xautodl's: a step, the whole space, the start and the memory."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.devices.hardware import DTYPES, describe, native_precision
from bench.measuring.memory import peak_resident_bytes
from bench.spaces.space import Architecture
from bench.speed.contestants import SCORED_IMAGES, SPACE, Contestant, build
from bench.speed.samples import balanced_rounds, typical_blocks
from bench.speed.timing import interleaved, seconds_of, train

LARGEST = max(SPACE.all or (), key=partial(SPACE.size, shape=SPACE.shape))
(WARM_UP,) = balanced_rounds(1)
MATRIX_SIDE = {"cpu": 2048, "cuda": 8192}


def race(device_name: str, threads: int, rounds: int, scoring_rounds: int, *, starts: bool = True) -> dict[str, Any]:
    device = torch.device(device_name)
    precisions = list(dict.fromkeys(["fp32", native_precision(device_name)]))
    names = [f"{who} {precision}" for precision in precisions for who in ("xautodl", "ours")]
    names.append(f"ours+ogl {precisions[-1]}")
    if device.type == "cuda":
        names += [f"{name} gpu.fast" for name in names if name.startswith("ours")]
    rows: dict[str, dict[str, float]] = {name: {} for name in names}
    if starts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
            rows |= zip(names, fresh.map(partial(_cold_start, device=device, threads=threads), names), strict=True)

    torch.set_num_threads(threads)
    contestants = {name: build(name, device) for name in names}
    for name, contestant in contestants.items():
        # OGL costs most once its spaces are full, which takes every convolution some steps.
        train(contestant, WARM_UP * (10 if "+" in name else 1))
    trained = balanced_rounds(rounds)
    steps = {name: (partial(train, each), trained) for name, each in contestants.items()}
    step_seconds = interleaved(steps, device)

    scorers = {name: each for name, each in contestants.items() if "+" not in name}
    for scorer in scorers.values():
        scorer.score(WARM_UP[-1:])
    distinct, blocks = typical_blocks(scoring_rounds)
    singles = [[cell] for cells in balanced_rounds(-(-scoring_rounds // max(SPACE.choices))) for cell in cells]
    scores = {name: (each.score, blocks if name.startswith("ours") else singles) for name, each in scorers.items()}
    score_seconds = interleaved(scores, device)

    operations = _operations(contestants["ours fp32"], [cell for cells in trained for cell in cells])
    floors = {precision: operations / _matrix_rate(device, DTYPES[precision]) for precision in precisions}
    for name, row in rows.items():
        row |= {"step_seconds": step_seconds[name], "floor_seconds": floors[name.split()[1]]}
        if name in score_seconds:
            row["space_seconds"] = score_seconds[name] * (distinct if name.startswith("ours") else SPACE.count)
    about = {"hardware": describe(device), "torch": str(torch.__version__), "threads": threads}
    return about | {"images": SCORED_IMAGES[device.type], "rows": rows}


def _cold_start(name: str, device: torch.device, threads: int) -> dict[str, float]:
    """In a new process: the time from nothing to the end of the first step, and the memory of the largest cell."""
    torch.set_num_threads(threads)
    built: list[Contestant] = []
    seconds = seconds_of(lambda: built.append(build(name, device)), device)
    seconds += seconds_of(partial(built[0].step, LARGEST), device)
    built[0].score([LARGEST])
    memory = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else peak_resident_bytes()
    return {"start_seconds": seconds, "peak_bytes": memory}


def _operations(contestant: Contestant, cells: Sequence[Architecture]) -> float:
    """The mean floating-point operations of a step on live edges."""
    with FlopCounterMode(display=False) as counter:
        train(contestant, cells)
    return counter.get_total_flops() / len(cells)


def _matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best rate of a large product, as a matrix product or as a convolution: on a CPU their libraries differ."""
    side = MATRIX_SIDE[device.type]
    matrix = torch.rand(side, side, device=device, dtype=dtype)
    image, kernels = matrix.view(1, side, 1, side).permute(0, 3, 1, 2), matrix.view(side, side, 1, 1)
    products = [lambda: matrix @ matrix, lambda: torch.conv2d(image, kernels)]
    return 2 * side**3 / min(seconds_of(product, device) for product in products * 3)
