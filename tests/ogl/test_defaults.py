from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import SGD

from ogl import OGL, Settings
from tests.methods.toy import Run
from tests.ogl.continual import by_task, mean_result, plain
from tests.ogl.stepping import flat, momentum_sgd, new_weights, take_step, wrapped


@pytest.mark.parametrize("settings", [{}, {"rank": 8}, {"operations": None}])
def test_a_call_that_does_not_say_what_to_protect_is_shown_both_forms(settings):
    with pytest.raises(ValueError, match=r"(?s)OGL\(optimizer, by_task=True\).*end_task.*OGL\(optimizer, operations="):
        OGL(SGD(new_weights()), **settings)


def test_by_task_alone_keeps_the_permuted_digits_that_plain_training_forgets():
    assert mean_result("permuted", by_task, seeds=3) >= 70
    assert mean_result("permuted", plain, seeds=1) < 55


@pytest.mark.parametrize(("problem", "seeds"), [("two classes", 3), ("conv net", 1)])
def test_by_task_alone_does_no_harm_with_two_classes_a_task(problem, seeds):
    assert mean_result(problem, by_task, seeds) > mean_result(problem, plain, seeds) - 3


def test_by_task_alone_does_no_harm_to_a_regression():
    assert mean_result("regression", by_task, seeds=2) < mean_result("regression", plain, seeds=2)


def test_the_first_task_is_learned_as_without_protection():
    optimizer, baseline = by_task(momentum_sgd(new_weights())), momentum_sgd(new_weights())
    assert all(np.array_equal(flat(take_step(optimizer, seed)), flat(take_step(baseline, seed))) for seed in range(20))


def test_named_settings_win_over_those_of_by_task():
    assert wrapped(by_task=True, unit="tensor", rank=3).settings == Settings(rank=3, vectors="freeze")


@pytest.mark.parametrize(
    ("name", "unit", "vectors", "rank"),
    [
        ("ogl", "tensor", "project", 8),
        ("ogl-literal", "operation", "project", 8),
        ("ogl-guard", "filter", "freeze", 0.25),
    ],
)
def test_the_add_ons_keep_their_own_settings_in_turns(name, unit, vectors, rank):
    optimizer = Run(f"randomnas+{name}", in_turns=True).method.optimizer
    assert optimizer.by_task
    assert (optimizer.settings.unit, optimizer.settings.vectors, optimizer.settings.rank) == (unit, vectors, rank)


def test_a_named_setting_does_not_give_way_to_a_saved_one():
    with pytest.raises(ValueError, match="rank=3, not 10"):
        wrapped(by_task=True, rank=10).load_state_dict(wrapped(by_task=True, rank=3).state_dict())


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("by task", lambda _: {"by_task": True}),
        ("each step", lambda _: {"by_task": False, "rank": 2}),
        ("operations", lambda model: {"operations": [model.parameters()], "unit": "operation", "basis": "random"}),
    ],
)
def test_a_state_dict_of_version_0_1_0_goes_on_as_it_did_there(name, keywords):
    saved = torch.load(Path(__file__).with_name("states_of_0.1.0.pth"), weights_only=True)[name]
    model = nn.Linear(12, 2, dtype=torch.float64)
    optimizer = OGL(SGD(model.parameters()), **keywords(model))
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    for batch in saved["batches"]:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(model.weight, saved["final"], rtol=0, atol=1e-12)
