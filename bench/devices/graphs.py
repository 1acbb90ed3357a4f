"""CUDA graphs of functions that always read and write the same tensors."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

WARM_UP_ROUNDS = 3

Work = Callable[[], None]


def capture(works: Sequence[Work], device: torch.device) -> list[Work]:
    """A replay for each work. They share memory, so they must be replayed in this order.

    A CPU has no graphs: there the works themselves come back, so that all around them can be tested.
    """
    if device.type != "cuda":
        return list(works)
    with torch.cuda.device(device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # Compiling, and the libraries' choice of kernels, must be over before the capture.
        with torch.cuda.stream(stream):
            for work in [*works] * WARM_UP_ROUNDS:
                work()
        torch.cuda.current_stream().wait_stream(stream)
        pool, graphs = torch.cuda.graph_pool_handle(), [torch.cuda.CUDAGraph() for _ in works]
        with _no_garbage_collection():
            for work, graph in zip(works, graphs, strict=True):
                with torch.cuda.graph(graph, pool, stream):
                    work()
    return [graph.replay for graph in graphs]


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Destroying an earlier trainer's graph during a capture invalidates the capture, so it is collected before."""
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
