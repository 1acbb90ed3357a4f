"""What holds for any torch optimizer."""

import copy
import io
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.optim import SGD, AdamW, lr_scheduler

from tests.ogl.stepping import flat, new_weights, random_tensors, take_step, train, weights_of, wrapped


def saved_and_loaded(optimizer):
    file = io.BytesIO()
    torch.save(optimizer, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded, lambda it: pickle.loads(pickle.dumps(it))])
@pytest.mark.parametrize("variant", [{}, {"by_task": True}, {"basis": "random", "unit": "operation"}], ids=str)
def test_a_copy_trains_on_by_itself_without_the_hooks(duplicate, variant):
    optimizer, calls = wrapped(AdamW, **variant), []
    lr_scheduler.ConstantLR(optimizer)
    train(optimizer, range(12))
    optimizer.register_step_post_hook(lambda *_: calls.append(1))
    twin = duplicate(optimizer)
    assert np.array_equal(train(twin, range(12, 24)), train(optimizer, range(12, 24)))
    assert len(calls) == 12


@pytest.mark.parametrize("uses_closure", [False, True])
def test_a_compiled_step_is_the_eager_step_and_compiles_once(uses_closure):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    optimizer = wrapped(AdamW, rank=3)
    lr_scheduler.ConstantLR(optimizer, factor=1)
    step = torch.compile(optimizer.step, backend=backend)
    optimizer.step = partial(step, lambda: None) if uses_closure else step
    for seed in range(3):
        take_step(optimizer, seed)
    early = len(graphs)
    eager = wrapped(AdamW, rank=3)
    for seed in range(3, 16):
        take_step(optimizer, seed)
    for seed in range(16):
        take_step(eager, seed)
    assert len(graphs) == early > 0
    assert_allclose(flat(weights_of(optimizer)), flat(weights_of(eager)), atol=1e-6)


def hook_story(optimizer):
    """What hooks of every kind see and bring about."""
    story = []

    def note(event, result=lambda *_: None):
        return lambda caller, *given: (story.append((event, caller is optimizer)), result(*given))[1]

    optimizer.register_step_pre_hook(note("before a step"))
    optimizer.register_step_post_hook(note("after a step"))
    optimizer.register_state_dict_pre_hook(note("before saving"))
    optimizer.register_state_dict_pre_hook(note("removed")).remove()
    optimizer.register_state_dict_post_hook(note("packing", lambda state: {"packed": state}))
    optimizer.register_state_dict_post_hook(note("in place", lambda state: state.update(rate=7)), prepend=True)
    optimizer.register_load_state_dict_pre_hook(note("unpacking", lambda state: state.pop("packed")))
    optimizer.register_load_state_dict_post_hook(lambda loaded: story.append(loaded.param_groups[0]["lr"]))
    take_step(optimizer, 0)
    saved = optimizer.state_dict()
    optimizer.param_groups[0]["lr"] = 5
    optimizer.load_state_dict(saved)
    return story, list(saved), saved["packed"]["rate"]


def test_hooks_work_as_on_a_stock_optimizer():
    assert hook_story(wrapped(partial(SGD, lr=1))) == hook_story(SGD(new_weights(), lr=1))


def test_state_dict_hooks_of_the_wrapped_optimizer_run_once():
    optimizer, calls = wrapped(), []
    optimizer.optimizer.register_state_dict_pre_hook(lambda _: calls.append("save"))
    optimizer.optimizer.register_load_state_dict_post_hook(lambda _: calls.append("load"))
    optimizer.load_state_dict(optimizer.state_dict())
    assert calls == ["save", "load"]


def test_a_step_hook_runs_once_and_sees_the_projected_weights():
    optimizer, seen = wrapped(), []
    optimizer.register_step_post_hook(lambda *_: seen.append(flat(weights_of(optimizer))))
    final = train(optimizer, range(2))
    assert len(seen) == 2
    assert np.array_equal(seen[1], final)


@pytest.mark.filterwarnings("error")
def test_a_scheduler_drives_the_wrapped_optimizer_also_after_a_load():
    optimizer = wrapped(partial(SGD, lr=1), strength=0)
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.5)
    take_step(optimizer, 0)
    optimizer.load_state_dict(optimizer.state_dict())
    scheduler.step()
    assert_allclose(flat(take_step(optimizer, 1)), -0.5 * flat(random_tensors(1)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("on_wrapper", [True, False])
def test_a_schedule_of_rate_and_momentum_acts_as_on_a_stock_optimizer(on_wrapper):
    def scheduled(optimizer, target):
        scheduler = lr_scheduler.OneCycleLR(target, max_lr=0.1, total_steps=8)
        for seed in range(6):
            take_step(optimizer, seed)
            scheduler.step()
        return flat(weights_of(optimizer))

    optimizer, stock = wrapped(AdamW, strength=0), AdamW(new_weights())
    target = optimizer if on_wrapper else optimizer.optimizer
    assert np.array_equal(scheduled(optimizer, target), scheduled(stock, stock))
