"""The differentiable samplers beside the benchmark authors' code, in float64."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from bench.spaces.nb201.architecture import CONV1, CONV3, EDGES, NONE, POOL, SKIP, live
from methods import Batch
from tests.methods.toy import Run
from tests.oracle import pairs, twin
from tests.spaces.default import cell_supernet

pytest.importorskip("xautodl")

RNG = np.random.default_rng(0)
BATCH = Batch(torch.tensor(RNG.normal(size=(4, 3, 8, 8))), torch.tensor([0, 1, 2, 0]), np.arange(4))
LOGITS, NOISE = torch.tensor(RNG.normal(size=(6, 5))), RNG.gumbel(size=(6, 5))


def both(name, kind):
    run = Run(name, supernet=cell_supernet(2, 1, 3).double())
    model = twin(run.supernet, kind)
    # Their rows are in the order of the edges' names.
    assert [model.edge2index[f"{target}<-{source}"] for source, target in EDGES] == list(range(len(EDGES)))
    run.sampler.logits.data.copy_(LOGITS)
    model.arch_parameters.data.copy_(LOGITS)
    return run, model


def assert_same_architecture_step(run, model):
    outputs = []
    with run.supernet.register_forward_hook(lambda *call: outputs.append(call[-1])):
        gradient = run.sampler.logit_gradient(BATCH)
    _, expected = model(BATCH.images)
    torch.nn.functional.cross_entropy(expected, BATCH.labels).backward()
    torch.testing.assert_close(outputs, [expected], rtol=1e-9, atol=1e-12)
    torch.testing.assert_close(gradient, model.arch_parameters.grad, rtol=1e-7, atol=1e-12)
    assert gradient.abs().max() > 1e-5
    assert all(weight.grad is None for weight in run.weights)


def assert_same_weight_gradients(run, model):
    """Ours has none for a weight that is not in use, where theirs may have zeros."""
    ours = run.gradients(BATCH, (*run.sampler.draw(), 1))
    for weight, theirs in pairs(run.supernet, model):
        gradients = (torch.zeros_like(weight) if each is None else each for each in (ours[weight], theirs.grad))
        torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-9)


def test_darts():
    run, model = both("darts", "DARTS-V1")
    assert_same_architecture_step(run, model)
    assert_same_weight_gradients(run, model)


def test_setn():
    run, model = both("setn", "SETN")
    model.set_cal_mode("joint")
    assert_same_architecture_step(run, model)


@pytest.mark.parametrize(
    ("path", "dead_edges", "progress", "temperature"),
    [
        ((CONV3, CONV1, POOL, SKIP, CONV3, CONV1), False, 0, 10),
        ((CONV3, POOL, CONV1, CONV1, SKIP, NONE), True, 0.5, 5.05),
        ((NONE, CONV3, CONV1, SKIP, POOL, CONV3), True, 0.9, 1.09),
    ],
)
def test_gdas(path, dead_edges, progress, temperature, monkeypatch):
    assert (live(path) != path) == dead_edges
    run, model = both("gdas", "GDAS")
    run.context.step, run.context.steps = round(10 * progress), 11
    model.set_tau(temperature)
    noise = NOISE.copy()
    noise[range(6), path] += np.ptp(LOGITS.numpy() + NOISE, axis=1) + 0.1
    run.sampler.rng = SimpleNamespace(gumbel=lambda size: noise)
    monkeypatch.setattr(torch.Tensor, "exponential_", lambda self: torch.tensor(np.exp(-noise)))
    assert run.sampler.draw() == [path]
    assert_same_architecture_step(run, model)
    assert_same_weight_gradients(run, model)
