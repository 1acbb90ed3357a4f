from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from bench.spaces.nb201 import layers, norms
from bench.spaces.nb201.architecture import ALL, KERNELS, expression, live
from tests.oracle import pairs, structure, twin
from tests.spaces.default import cell_supernet


def make(channels=4, cells=2, dtype=torch.float64):
    generator = torch.Generator().manual_seed(1)
    supernet = cell_supernet(channels, cells, 10, seed=3)
    with torch.no_grad():
        for weight in supernet.parameters():
            if weight.dim() == 1:
                weight.add_(0.3 * torch.randn(weight.shape, generator=generator))
    images = torch.randn(8, 3, 8, 8, generator=generator).contiguous(memory_format=torch.channels_last)
    return supernet.to(dtype), images.to(dtype), torch.arange(8)


def gradients(logits, labels, weights):
    found = torch.autograd.grad(functional.cross_entropy(logits, labels), weights, materialize_grads=True)
    return torch.cat([each.flatten() for each in found])


def test_logits_and_gradients_equal_xautodls():
    supernet, images, labels = make()
    theirs = twin(supernet)
    our_weights, their_weights = zip(*pairs(supernet, theirs), strict=True)
    assert set(our_weights) == set(supernet.parameters())
    cells = [ALL[at] for at in np.random.default_rng(0).choice(len(ALL), 200, replace=False)]
    assert sum(not any(live(cell)) for cell in cells) >= 2
    for cell in cells:
        theirs.arch_cache = structure(cell)
        expected, logits = theirs(images.contiguous())[1], supernet(images, cell)
        torch.testing.assert_close(logits, expected, rtol=0, atol=1e-10)
        torch.testing.assert_close(
            gradients(logits, labels, our_weights), gradients(expected, labels, their_weights), rtol=0, atol=1e-9
        )
        with torch.inference_mode():
            torch.testing.assert_close(supernet(images, cell), expected, rtol=0, atol=1e-10)


@given(st.sampled_from(ALL))
def test_one_hot_gates_equal_the_path(cell):
    supernet, images, labels = make(cells=1)
    weights, gates = list(supernet.parameters()), functional.one_hot(torch.tensor(cell), 5).double()
    expected = supernet(images, cell)
    expected_gradients = gradients(expected, labels, weights)
    for logits in (supernet(images, gates), supernet(images, gates, cell)):
        torch.testing.assert_close(logits, expected, rtol=0, atol=1e-10)
        torch.testing.assert_close(gradients(logits, labels, weights), expected_gradients, rtol=0, atol=1e-9)


@given(st.sampled_from(ALL))
def test_only_live_convolutions_get_a_gradient(cell):
    supernet, images, _ = make(cells=1)
    supernet(images, cell).sum().backward()
    reached = {choice for choice, (weight, *_) in supernet.operations.items() if weight.grad is not None}
    assert reached == {(edge, operation) for edge, operation in enumerate(live(cell)) if operation in KERNELS}


def test_cells_that_are_scored_once_really_compute_the_same():
    supernet, images, _ = make(cells=1)
    classes = defaultdict(set)
    for cell in ALL:
        classes[expression(cell, shared_weights=True)].add(live(cell))
    merged = [sorted(cells) for cells in classes.values() if len(cells) > 1]
    assert len(classes) == 7_810
    for first, *others in merged[::10]:
        for other in others:
            torch.testing.assert_close(supernet(images, other), supernet(images, first), rtol=0, atol=1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.35)])
def test_lower_precisions_give_the_gradient_of_float64(dtype, tolerance):
    exact, images, labels = make(channels=16, cells=1)
    supernet = make(channels=16, cells=1, dtype=torch.float32)[0]
    for cell in [(3, 2, 4, 1, 3, 2), (1, 4, 3, 3, 0, 1), (2, 2, 2, 4, 4, 1)]:
        expected = gradients(exact(images, cell), labels, list(exact.parameters()))
        found = gradients(supernet(images.to(dtype), cell), labels, list(supernet.parameters()))
        assert (found - expected).norm() < tolerance * expected.norm()


@given(st.sampled_from([4, 8, 12, 16, 64]), st.integers(2, 9), st.sampled_from([torch.float32, torch.bfloat16]))
def test_layers_equal_torchs_own_when_scoring(channels, count, dtype):
    generator = torch.Generator().manual_seed(count)
    x = (3 + torch.randn(count, channels, 4, 8, generator=generator)).to(dtype, memory_format=torch.channels_last)
    scale, shift = torch.randn(2, channels, generator=generator)
    tolerance = {"rtol": 0.02, "atol": 0.02} if dtype == torch.bfloat16 else {"rtol": 1e-4, "atol": 1e-4}
    with torch.inference_mode():
        expected = functional.batch_norm(x.float(), None, None, scale, shift, training=True)
        torch.testing.assert_close(norms.batch_norm(x, scale, shift).float(), expected, **tolerance)
        expected = functional.avg_pool2d(x.float(), 3, 1, 1, count_include_pad=False)
        torch.testing.assert_close(layers.pool(x).float(), expected, **tolerance)
        assert torch.equal(layers.relu(x - 3), (x - 3).relu())
