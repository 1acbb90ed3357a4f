import random
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.optim import SGD

from ogl import OGL
from tests.ogl.stepping import flat, new_weights, random_tensors, resumed, take_step, train, weights_of, wrapped

WAYS_TO_JOIN = {
    "appended": lambda groups, new: groups.param_groups[0]["params"].append(new),
    "new list": lambda groups, new: groups.param_groups[0].update(params=[*weights_of(groups), new]),
    "new group": lambda groups, new: groups.add_param_group({"params": [new]}),
    "new groups": lambda groups, new: setattr(
        groups, "param_groups", [{**groups.param_groups[0], "params": [*weights_of(groups), new]}]
    ),
}


@pytest.mark.parametrize("way", WAYS_TO_JOIN)
@pytest.mark.parametrize("through_wrapper", [True, False])
@pytest.mark.parametrize("has_operations", [False, True])
def test_a_parameter_that_joins_is_protected_and_the_others_stay_so(way, through_wrapper, has_operations):
    weights = new_weights()
    form = {"operations": [weights[:2]], "scope": "all"} if has_operations else {"by_task": False}
    optimizer = OGL(SGD(weights[:3], lr=1), **form)
    take_step(optimizer, 0)
    WAYS_TO_JOIN[way](optimizer if through_wrapper else optimizer.optimizer, weights[3])
    *old, new = take_step(optimizer, 0)
    assert_allclose(flat(old), 0, atol=1e-12)
    assert_allclose(new, -random_tensors(0)[3])
    assert_allclose(take_step(optimizer, 0)[3], 0, atol=1e-12)


def test_a_group_added_later_keeps_its_own_rate():
    weights = new_weights()
    optimizer = OGL(SGD(weights[:3], lr=1), by_task=False)
    optimizer.add_param_group({"params": weights[3:], "lr": 0.5})
    assert_allclose(take_step(optimizer, 0)[3], -0.5 * random_tensors(0)[3])


@pytest.mark.parametrize("uses_closure", [False, True])
def test_a_head_that_replaces_another_is_protected(uses_closure):
    model = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, 2))
    optimizer = OGL(SGD(model.parameters(), lr=0.1), by_task=False, rank=2)
    model[1] = nn.Linear(6, 4)
    optimizer.param_groups[0]["params"] = list(model.parameters())

    def backward():
        optimizer.zero_grad()
        model(torch.randn(8, 6)).square().mean().backward()

    for _ in range(5):
        optimizer.step(backward if uses_closure else backward())
    assert [len(optimizer.basis(layer.weight)) for layer in model] == [2, 2]


@pytest.mark.parametrize("seed", range(5))
def test_however_parameters_come_and_go_each_trains_as_it_would_alone(seed):
    rng, weights = random.Random(seed), new_weights()
    optimizer = OGL(SGD(weights, lr=0.1), by_task=True, rank=2)
    alone = [OGL(SGD([weight], lr=0.1), by_task=True, rank=2) for weight in new_weights()]
    for step in range(24):
        if step % 2:
            optimizer.param_groups[0]["params"] = rng.sample(weights, rng.randint(1, 4))
        if step % 6 == 5:
            for each in (optimizer, *alone):
                each.end_task()
        held = set(weights_of(optimizer))
        # Those that left keep a stale gradient, as `zero_grad` no longer reaches them.
        for weight, twin, gradient in zip(weights, alone, random_tensors(step), strict=True):
            if weight in held:
                weight.grad, weights_of(twin)[0].grad = gradient, gradient.clone()
                twin.step()
        optimizer.step()
    assert_allclose(flat(weights), flat(weights_of(twin)[0] for twin in alone), atol=1e-10)


def test_the_state_of_a_changed_optimizer_resumes_in_one_built_afresh():
    first, *rest = new_weights()
    optimizer = OGL(SGD([*rest, nn.Parameter(torch.zeros(5))], lr=0.1), by_task=False, basis="random")
    optimizer.param_groups[0]["params"] = [first, *rest]
    train(optimizer, range(5))
    twin = resumed(optimizer, OGL(SGD(new_weights(), lr=0.1), by_task=False, basis="random"))
    assert np.array_equal(train(twin, range(5, 9)), train(optimizer, range(5, 9)))


def test_a_parameter_that_joins_outside_the_operations_is_outside_their_scope():
    weights = new_weights()
    optimizer = OGL(SGD(weights[:3], lr=1), operations=[weights[:3]])
    optimizer.add_param_group({"params": weights[3:]})
    take_step(optimizer, 0)
    assert_allclose(take_step(optimizer, 0)[3], -random_tensors(0)[3])


def replace_the_last(weights):
    weights[3] = new_weights()[3]


def grow_the_last(weights):
    weights[3].data = torch.zeros(4, 20, dtype=torch.float64)


@pytest.mark.parametrize(
    ("unit", "change", "message"),
    [
        ("tensor", replace_the_last, "scope='all'"),
        ("operation", lambda weights: weights.pop(0), "part of an operation"),
        ("filter", grow_the_last, "resized in place"),
    ],
)
def test_a_change_that_cannot_be_protected_is_refused_before_the_step(unit, change, message):
    optimizer = wrapped(partial(SGD, lr=1), unit=unit)
    change(optimizer.param_groups[0]["params"])
    before = flat(weights_of(optimizer))
    for weight in weights_of(optimizer):
        weight.grad = torch.ones_like(weight)
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            optimizer.step()
    assert np.array_equal(flat(weights_of(optimizer)), before)
