"""A graph's capture, with CUDA's calls replaced by ones that only note when it begins and ends."""

import gc
import weakref
from contextlib import contextmanager
from unittest.mock import MagicMock

import pytest
import torch

from bench.devices.graphs import capture

CUDA = torch.device("cuda")


@pytest.fixture
def capturing(monkeypatch):
    """Not empty during a capture."""
    open_graphs = []

    @contextmanager
    def graph(graph, pool, stream):
        open_graphs.append(graph)
        yield
        open_graphs.pop()

    for name in ("device", "Stream", "stream", "current_stream", "graph_pool_handle", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "graph", graph)
    return open_graphs


class Cycle:
    def __init__(self):
        self.itself = self


def test_no_garbage_is_collected_during_a_capture(capturing):
    collected_while_capturing = []

    def work():
        weakref.finalize(Cycle(), lambda: collected_while_capturing.append(bool(capturing)))
        return [[] for _ in range(5 * gc.get_threshold()[0])]

    capture([work, work], CUDA)
    assert collected_while_capturing and not any(collected_while_capturing)


@pytest.mark.parametrize("enabled", [False, True])
def test_the_collector_is_left_as_it_was_even_if_the_capture_fails(capturing, enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(ZeroDivisionError):
            capture([lambda: capturing and 1 / 0], CUDA)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
