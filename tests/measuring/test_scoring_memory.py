"""Fast scoring at the `full` experiment's width, counted on a device that holds no values."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.measuring.scoring import Scorer
from bench.training.settings import GpuSettings
from methods.contract import Batch
from tests.card.memory import PeakMemory
from tests.spaces.default import cell_supernet

FAST = GpuSettings(fast=True, compile=False)
FILLING = [(2,) * 6, (4,) * 6, (3,) * 6, (3, 3, 3, 4, 4, 4), (3, 4, 2, 4, 3, 4)]
"""Those that hold the most nodes and branches at a time."""
with torch.device("meta"):
    SUPERNET = cell_supernet(16, 2, 10)


def batch(size, dtype):
    images = torch.empty(size, 3, 32, 32, dtype=dtype, device="meta", memory_format=torch.channels_last)
    return Batch(images, torch.empty(size, dtype=torch.int64, device="meta"), None)


def test_the_counter_sees_tensors_come_and_go_and_counts_a_view_once():
    with PeakMemory() as peak:
        for _ in range(3):
            x = torch.zeros(100, device="meta")
            (x[:50] + x[50:]).add_(1)
            del x
    assert peak.bytes == 4 * 150


@pytest.mark.parametrize(
    ("dtype", "recalibrated"), [(torch.bfloat16, False), (torch.float32, False), (torch.float32, True)], ids=str
)
def test_fast_scoring_of_the_full_experiment_holds_under_two_gibibytes(dtype, recalibrated):
    calibration = batch(1024, dtype).images if recalibrated else None
    with PeakMemory() as peak:
        scorer = Scorer(SUPERNET, [batch(256, dtype)] * 20, calibration, FAST)
        list(scorer.each(FILLING, probe=False))
    assert len(scorer.evaluator.inputs) <= 2 and peak.bytes < 2**31


@given(st.integers(4, 1200), st.integers(1, 40), st.sampled_from([torch.bfloat16, torch.float32]))
def test_no_stack_of_several_batches_has_an_activation_above_160_mebibytes(size, count, dtype):
    stacks = [images for images, _ in Scorer(SUPERNET, [batch(size, dtype)] * count, gpu=FAST).evaluator.inputs]
    assert sum(map(len, stacks)) == size * count
    assert all(len(stack) == size or len(stack) * 16 * 32 * 32 * dtype.itemsize <= 160 * 2**20 for stack in stacks)
