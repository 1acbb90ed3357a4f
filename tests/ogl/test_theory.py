"""Lemma 1 and Theorem 1 of the paper."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import ogl

OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": lambda weights, lr: torch.optim.SGD(weights, lr, momentum=0.9, weight_decay=0.1),
    "adamw": torch.optim.AdamW,
}


def change_of_an_earlier_loss(make_optimizer, step_size, strength):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 2)).double()
    inputs, targets = torch.randn(2, 16, 5).double(), torch.randn(2, 16, 2).double()
    optimizer = ogl.OGL(make_optimizer(model.parameters(), lr=step_size), by_task=False, strength=strength)
    earlier_losses = []
    for task in (0, 1):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs[task]), targets[task]).backward()
        optimizer.step()
        earlier_losses.append(nn.functional.mse_loss(model(inputs[0]), targets[0]).item())
    return abs(earlier_losses[1] - earlier_losses[0])


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(("strength", "order"), [(1, 2), (0, 1)])
def test_lemma_1_an_earlier_loss_moves_with_the_square_of_the_step_size(name, strength, order):
    sizes = [1e-3, 1e-4, 1e-5]
    changes = [change_of_an_earlier_loss(OPTIMIZERS[name], size, strength) for size in sizes]
    assert np.diff(np.log(changes)) / np.diff(np.log(sizes)) == pytest.approx([order, order], abs=0.05)


def descend(gradient, start, protected, smoothness, steps):
    """The iterates w_1, w_2, ... of OGL with step 1 / smoothness and a fixed space."""
    weights = nn.Parameter(torch.tensor(start))
    optimizer = ogl.OGL(torch.optim.SGD([weights], lr=0), by_task=True, vectors="project")
    for direction in protected:
        weights.grad = torch.tensor(direction)
        optimizer.step()
    optimizer.end_task()
    optimizer.param_groups[0]["lr"] = 1 / smoothness
    for _ in range(steps):
        weights.grad = torch.tensor(gradient(weights.detach().numpy()))
        optimizer.step()
        yield weights.detach().numpy().copy()


# Convex functions of the residual, each with its derivative and a second derivative of at most 1.
PENALTIES = {
    "square": (lambda r: r**2 / 2, lambda r: r),
    "log cosh": (lambda r: np.logaddexp(r, -r), np.tanh),
    "huber": (lambda r: scipy.special.huber(1, r), lambda r: r.clip(-1, 1)),
}


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(list(PENALTIES)), st.integers(1, 6))
def test_theorem_1_holds_at_every_step_against_the_best_reachable_point(seed, name, rank):
    rng, (penalty, slope) = np.random.default_rng(seed), PENALTIES[name]
    A, b, start, protected = (rng.normal(size=shape) for shape in [(30, 10), 30, 10, (rank, 10)])
    smoothness, free = np.linalg.norm(A, 2) ** 2, scipy.linalg.null_space(protected)

    def loss(w):
        return penalty(A @ w - b).sum()

    def gradient(w):
        return A.T @ slope(A @ w - b)

    found = scipy.optimize.minimize(
        lambda z: (loss(start + free @ z), free.T @ gradient(start + free @ z)), np.zeros(10 - rank), jac=True, tol=1e-9
    )
    gaps = np.array([loss(w) - found.fun for w in descend(gradient, start, protected, smoothness, 100)])
    assert (gaps <= 2 * smoothness * (found.x @ found.x) / np.arange(1, 101)).all()
    assert (gaps >= -1e-9).all()


def test_theorem_1_fails_against_the_free_optimum():
    start = np.array([1.0, 1.0])
    gaps = [w @ w / 2 for w in descend(lambda w: w, start, np.array([[1.0, 0.0]]), smoothness=1, steps=20)]
    assert gaps == pytest.approx([0.5] * 20)
    assert [t for t, gap in enumerate(gaps, 1) if gap > 2 * (start @ start) / t + 1e-12] == list(range(9, 21))
