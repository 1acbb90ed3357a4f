import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ogl import OGL
from ogl.jacobi import LARGEST, Jacobi
from ogl.stacked import StackedOGL

SHAPES = [(4, 3, 3, 3), (4, 3, 3, 3), (30,), (5, 8), (6,)]


@given(st.integers(2, LARGEST), st.integers(1, 30), st.sampled_from([0, 1, 8]), st.integers(0, 2**32))
def test_jacobi_finds_numpys_eigenpairs_whatever_the_rank_and_scales(size, rank, spread, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(3, size, rank)) * 10 ** (spread * rng.random((3, size, 1)))
    rows[1, size // 2 :] = 0
    rows[2, 0] = rows[2, 1]
    grams = rows @ rows.transpose(0, 2, 1)
    values, vectors = (each.numpy() for each in Jacobi(size, torch.device("cpu"))(torch.tensor(grams)))
    scale = values[:, :1]
    np.testing.assert_allclose(values / scale, np.linalg.eigvalsh(grams)[:, ::-1] / scale, atol=1e-12)
    np.testing.assert_allclose((vectors @ grams - values[..., None] * vectors) / scale[..., None], 0, atol=2e-9)
    np.testing.assert_allclose(vectors @ vectors.transpose(0, 2, 1) - np.eye(size), 0, atol=1e-12)


def built(kind, **settings):
    weights = [torch.ones(shape, dtype=torch.float64) for shape in SHAPES]
    weights[0] = weights[0].contiguous(memory_format=torch.channels_last)
    inner = torch.optim.SGD([weight.requires_grad_() for weight in weights], 0.1, 0.9, weight_decay=0.1)
    return kind(inner, operations=[[weight] for weight in weights], **settings)


def train(optimizer, steps):
    """Some gradients are missing, and some zero."""
    weights = optimizer.param_groups[0]["params"]
    for step in steps:
        rng = np.random.default_rng(step)
        for weight in weights:
            luck = rng.random()
            weight.grad = None if luck < 0.2 else torch.tensor(rng.normal(size=weight.shape)) * (luck > 0.3)
        optimizer.step()
    figures = {name: value for name, value in optimizer.diagnostics().items() if name != "state_bytes"}
    return [weight.detach().clone() for weight in weights], figures


@pytest.mark.parametrize("capture", [None, lambda work: work], ids=["library", "products"])
@pytest.mark.parametrize("settings", [{}, {"rank": 0.1, "strength": 0.5, "warmup": 3}, {"decay": 0.9}], ids=str)
def test_stacks_step_as_single_units_do(capture, settings):
    stacked = built(StackedOGL, capture=capture, **settings)
    assert (stacked._stacks is None) == ("decay" in settings)
    torch.testing.assert_close(train(stacked, range(40)), train(built(OGL, **settings), range(40)), rtol=0, atol=1e-10)


def test_a_step_that_is_not_finite_leaves_the_spaces_alone():
    stacked = built(StackedOGL)
    train(stacked, range(3))
    before = stacked.state_dict()["ogl"]["units"][:4]
    for weight in stacked.param_groups[0]["params"]:
        weight.grad = torch.full_like(weight, torch.nan if weight.dim() == 2 else 1)
    stacked.step()
    torch.testing.assert_close(stacked.state_dict()["ogl"]["units"][:4], before)


@pytest.mark.parametrize(("first", "then"), [(StackedOGL, StackedOGL), (StackedOGL, OGL), (OGL, StackedOGL)])
@pytest.mark.parametrize("stop", [1, *range(19, 24)])
def test_either_goes_on_from_the_others_state(first, then, stop):
    whole, resumed = built(first), built(then)
    weights, _ = train(whole, range(stop))
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    for target, source in zip(resumed.param_groups[0]["params"], weights, strict=True):
        target.detach().copy_(source)
    later = range(stop, stop + 8)
    torch.testing.assert_close(train(resumed, later), train(whole, later), rtol=0, atol=0 if first is then else 1e-10)


def test_a_large_sketch_folds_in_place_to_the_same_steps_and_figures(monkeypatch):
    small, large = built(OGL), built(OGL)
    expected = [train(small, [step]) for step in range(35)]
    monkeypatch.setattr("ogl.summaries.LARGE", 100)
    found = [train(large, [step]) for step in range(25)]
    place = large._roster.current()[0].space.summary.rows.data_ptr()
    found += [train(large, [step]) for step in range(25, 35)]
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)
    assert large._roster.current()[0].space.summary.rows.data_ptr() == place
