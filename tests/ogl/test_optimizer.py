from functools import partial

import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.optim import SGD, AdamW

from ogl import OGL
from tests.ogl.stepping import (
    flat,
    momentum_sgd,
    new_weights,
    random_tensors,
    resumed,
    take_step,
    train,
    weights_of,
    wrapped,
)


class SignDescent(torch.optim.Optimizer):
    """Unlike the stock optimizers, it replaces the weights' storage and destroys the gradients."""

    def __init__(self, parameters):
        super().__init__(parameters, {})

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data = (parameter.data - 0.1 * parameter.grad.sign()).contiguous()
            parameter.grad.zero_()


OPTIMIZERS = {
    "momentum and decay": momentum_sgd,
    "foreach": partial(SGD, lr=0.1, momentum=0.9, nesterov=True, foreach=True),
    "adamw": partial(AdamW, lr=0.1, weight_decay=0.1),
    "fused adamw": partial(AdamW, lr=0.1, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "custom": SignDescent,
}
VARIANTS = [
    {"rank": 0.25},
    {"rank": 1000},
    {"energy": 0.5},
    {"unit": "operation"},
    {"unit": "filter"},
    {"vectors": "freeze"},
    {"vectors": "free"},
    {"basis": "recent"},
    {"basis": "random"},
    {"apply": "gradient"},
    {"record": "projected"},
    {"decay": 0.7},
    {"center": True},
    {"refresh": 4},
    {"strength": 0.5},
    {"warmup": 20},
    {"control": "shrink"},
    {"by_task": True},
    {"by_task": True, "unit": "tensor", "vectors": "project"},
    {"by_task": True, "rank": 0.25},
]


def outside(vectors, earlier):
    """The closed form: what is left of the vectors outside the span of the earlier ones."""
    frame = scipy.linalg.orth(np.vstack(earlier).T)
    return vectors - vectors @ frame @ frame.T


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_applied_step_is_orthogonal_to_every_earlier_gradient(name):
    optimizer = wrapped(OPTIMIZERS[name])
    for step in range(9):
        for index, move in enumerate(take_step(optimizer, step)):
            assert move.norm() > 1e-3
            assert all(abs((move * random_tensors(old)[index]).sum()) < 1e-12 for old in range(step))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize("unit", ["tensor", "filter"])
def test_the_applied_step_is_orthogonal_to_a_space_that_was_cut_to_its_rank(dtype, tolerance, unit):
    optimizer = wrapped(dtype=dtype, rank=3, unit=unit)
    train(optimizer, range(30))
    bases = [optimizer.basis(weight).flatten(1).double() for weight in weights_of(optimizer)]
    for basis, move in zip(bases, take_step(optimizer, 30), strict=True):
        assert len(basis) == 3
        assert (move.double().reshape(-1, basis.shape[1]) @ basis.T).norm() < tolerance * move.norm()


@pytest.mark.parametrize("apply", ["update", "gradient"])
@pytest.mark.parametrize("strength", [1, 0.3])
@pytest.mark.parametrize(
    ("unit", "as_vectors"),
    [
        ("tensor", lambda tensors: flat(tensors[:1])),
        ("operation", lambda tensors: flat(tensors[:3])),
        ("filter", lambda tensors: flat(tensors[:1]).reshape(4, 27)),
    ],
)
def test_plain_sgd_takes_the_step_of_the_paper(apply, strength, unit, as_vectors):
    optimizer = wrapped(partial(SGD, lr=1), apply=apply, strength=strength, unit=unit)
    first, second, third = (as_vectors(random_tensors(seed)) for seed in range(3))
    assert_allclose(as_vectors(take_step(optimizer, 0)), -first)
    take_step(optimizer, 1)
    expected = strength * outside(third, [first, second]) + (1 - strength) * third
    assert_allclose(as_vectors(take_step(optimizer, 2)), -expected, atol=1e-12)


def test_momentum_carries_a_projected_gradient_back_into_the_space():
    optimizer = wrapped(apply="gradient")
    take_step(optimizer, 0)
    assert abs((take_step(optimizer, 1)[0] * random_tensors(0)[0]).sum()) > 1
    assert optimizer.diagnostics()["overlap"] > 0.1


@pytest.mark.parametrize("variant", [{}, *VARIANTS], ids=str)
def test_strength_0_is_the_baseline_bit_for_bit(variant):
    optimizer = wrapped(dtype=torch.float32, **{**variant, "strength": 0})
    assert np.array_equal(train(optimizer, range(14)), train(momentum_sgd(new_weights(torch.float32)), range(14)))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_setting_changes_the_outcome(variant):
    assert 1e-3 < np.abs(train(wrapped(**variant), range(14)) - train(wrapped(), range(14))).max() < np.inf


def test_warmup_records_but_does_not_project():
    optimizer, baseline = wrapped(warmup=3), momentum_sgd(new_weights())
    for step in range(3):
        assert np.array_equal(flat(take_step(optimizer, step)), flat(take_step(baseline, step)))
    assert flat(take_step(optimizer, 3)) @ flat(random_tensors(0)) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("apply", ["update", "gradient"])
def test_shrink_shortens_the_step_as_projection_would_without_turning_it(apply):
    optimizer = wrapped(partial(SGD, lr=1), control="shrink", apply=apply)
    take_step(optimizer, 0)
    for move, old, new in zip(take_step(optimizer, 1), random_tensors(0), random_tensors(1), strict=True):
        length = np.linalg.norm(outside(flat([new]), [flat([old])]))
        assert_allclose(move, -new / new.norm() * length, atol=1e-12)


@pytest.mark.parametrize(("scope", "is_protected"), [("operations", False), ("all", True)])
def test_scope_decides_on_parameters_outside_the_operations(scope, is_protected):
    weights = new_weights()
    optimizer = OGL(SGD(weights, lr=1), operations=[weights[:1]], scope=scope)
    moves = [take_step(optimizer, 0) for _ in range(2)][1]
    assert [bool(move.norm() < 1e-12) for move in moves] == [True] + [is_protected] * 3


@pytest.mark.parametrize("apply", ["update", "gradient"])
@pytest.mark.parametrize("unit", ["tensor", "operation"])
@pytest.mark.parametrize(("vectors", "strength", "kept"), [("freeze", 1, 0), ("freeze", 0.25, 0.75), ("free", 1, 1)])
def test_vectors_can_be_frozen_or_freed(apply, unit, vectors, strength, kept):
    optimizer, baseline = (
        wrapped(vectors=vectors, strength=strength, apply=apply, unit=unit),
        momentum_sgd(new_weights()),
    )
    assert torch.equal(take_step(optimizer, 0)[2], take_step(baseline, 0)[2])
    assert_allclose(take_step(optimizer, 1)[2], kept * take_step(baseline, 1)[2])


def test_by_task_protects_from_the_end_of_a_task_and_holds_the_basis_still():
    optimizer, baseline = wrapped(by_task=True, unit="tensor", rank=8), momentum_sgd(new_weights())
    for step in range(3):
        assert np.array_equal(flat(take_step(optimizer, step)), flat(take_step(baseline, step)))
    optimizer.end_task()
    for step in range(3, 40):
        moves = take_step(optimizer, step)
        assert not moves[2].any()
        assert_allclose([flat(moves) @ flat(random_tensors(old)) for old in range(3)], 0, atol=1e-11)
    assert optimizer.diagnostics()["rank"] == 3
    optimizer.end_task()
    assert len(optimizer.basis(weights_of(optimizer)[0])) == 8


@pytest.mark.parametrize("unit", ["tensor", "operation", "filter"])
def test_a_parameter_without_a_gradient_stays_put_while_the_rest_stays_orthogonal(unit):
    optimizer = wrapped(unit=unit)
    for step in range(2):
        take_step(optimizer, step)
    moves = take_step(optimizer, 2, idle={1})
    assert not moves[1].any()
    assert moves[0].norm() > 0.1
    assert_allclose([flat(moves) @ flat(random_tensors(old)) for old in range(2)], 0, atol=1e-11)


def test_a_parameter_without_a_gradient_records_nothing():
    optimizer = wrapped()
    take_step(optimizer, 0, idle={1})
    assert [len(optimizer.basis(weight)) for weight in weights_of(optimizer)] == [1, 0, 1, 1]


def test_the_basis_of_an_operation_comes_in_the_shapes_of_its_parameters():
    optimizer = wrapped(unit="operation")
    take_step(optimizer, 0)
    direction, gradient = flat([optimizer.basis(w)[0] for w in weights_of(optimizer)[:3]]), flat(random_tensors(0)[:3])
    assert abs(direction @ gradient) == pytest.approx(np.linalg.norm(gradient))


def test_a_rank_above_the_length_leaves_one_direction_to_learn_in():
    vector, scalar = nn.Parameter(torch.zeros(3)), nn.Parameter(torch.zeros(()))
    optimizer = OGL(SGD([vector, scalar], lr=1), by_task=False, rank=50)
    for gradient in [*torch.diag(torch.tensor([3.0, 2, 1])), torch.ones(3)]:
        vector.grad, scalar.grad = gradient, torch.ones(())
        optimizer.step()
    assert vector.tolist() == pytest.approx([-3, -2, -2])
    assert scalar.item() == -4


@pytest.mark.parametrize("control", ["off", "shrink"])
def test_zero_gradients_move_nothing_and_record_nothing(control):
    optimizer = wrapped(partial(SGD, lr=1), control=control)
    before = train(optimizer, [4])
    optimizer.zero_grad(set_to_none=False)
    optimizer.step()
    assert np.array_equal(flat(weights_of(optimizer)), before)
    assert len(optimizer.basis(weights_of(optimizer)[0])) == 1
    assert optimizer.diagnostics()["removed_share"] == optimizer.diagnostics()["overlap"] == 0


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_one_entry_that_is_not_finite_keeps_the_whole_step_out_of_the_spaces(bad):
    optimizer = wrapped()
    take_step(optimizer, 0)
    weights = weights_of(optimizer)
    for weight, gradient in zip(weights, random_tensors(1), strict=True):
        weight.grad = gradient
    bases = flat(map(optimizer.basis, weights))
    weights[2].grad[0] = bad
    optimizer.step()
    assert np.array_equal(flat(map(optimizer.basis, weights)), bases)


@pytest.mark.parametrize("fused", [False, True])
def test_a_gradient_scaler_changes_nothing_and_its_skipped_step_leaves_no_trace(fused):
    scaled, plain = (wrapped(partial(AdamW, fused=fused), torch.float32) for _ in range(2))
    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    for seed, factor in [(0, 1), (1, 1), (99, torch.inf), (2, 1), (3, 1)]:
        scaled.zero_grad()
        pairs = zip(weights_of(scaled), random_tensors(seed, torch.float32), strict=True)
        scaler.scale(factor * sum((weight * gradient).sum() for weight, gradient in pairs)).backward()
        scaler.step(scaled)
        scaler.update()
    for seed in range(4):
        take_step(plain, seed)
    assert scaler.get_scale() == 512
    assert np.array_equal(flat(weights_of(scaled)), flat(weights_of(plain)))


def test_autocast_does_not_reach_the_projection():
    with torch.autocast("cpu"):
        inside_autocast = train(wrapped(dtype=torch.float32, unit="filter"), range(6))
    assert np.array_equal(inside_autocast, train(wrapped(dtype=torch.float32, unit="filter"), range(6)))


@pytest.mark.parametrize("apply", ["update", "gradient"])
@pytest.mark.parametrize("make_optimizer", [partial(SGD, lr=0.5), partial(torch.optim.LBFGS, lr=0.5, max_iter=3)])
def test_a_closure_supplies_the_gradient_and_the_loss(make_optimizer, apply):
    weight = nn.Parameter(torch.zeros(6, dtype=torch.float64))
    optimizer = OGL(make_optimizer([weight]), by_task=False, apply=apply)

    def closure(target):
        optimizer.zero_grad()
        loss = (weight - target).square().sum() / 2
        loss.backward()
        return loss

    assert optimizer.step(partial(closure, torch.eye(6)[0])).item() == 0.5
    learned = weight[0].item()
    optimizer.state.clear()  # old curvature pairs, like momentum, would turn a projected gradient
    optimizer.step(partial(closure, torch.full((6,), 3.0)))
    assert len(optimizer.basis(weight)) == 2
    assert weight[0].item() == pytest.approx(learned)
    assert (weight[1:] > 0.1).all()


def test_sparse_gradients_work_on_the_update_alone():
    def train_embedding(apply):
        table = nn.Embedding.from_pretrained(torch.zeros(4, 2), freeze=False, sparse=True)
        optimizer = OGL(SGD(table.parameters(), lr=1), by_task=False, apply=apply)
        for indices in ([0], [0, 1]):
            optimizer.zero_grad()
            table(torch.tensor(indices)).sum().backward()
            optimizer.step()
        return table.weight[:, 0].tolist()

    assert train_embedding("update") == pytest.approx([-1, -1, 0, 0])
    with pytest.raises(ValueError, match="apply='update'"):
        train_embedding("gradient")


@pytest.mark.parametrize("apply", ["update", "gradient"])
def test_diagnostics_match_the_closed_form(apply):
    optimizer = wrapped(partial(SGD, lr=1), strength=0.5, apply=apply)
    assert optimizer.diagnostics()["rank"] == optimizer.diagnostics()["removed_share"] == 0
    take_step(optimizer, 0)
    applied = flat(take_step(optimizer, 1, idle={1, 2, 3})[:1])
    optimizer.zero_grad(set_to_none=False)
    old, new, norm = flat(random_tensors(0)[:1]), flat(random_tensors(1)[:1]), np.linalg.norm

    figures = optimizer.diagnostics()
    assert figures.pop("state_bytes") >= flat(random_tensors(0)).nbytes
    expected = {
        "removed_share": 1 - norm(applied) / norm(new),
        "overlap": abs(applied @ old) / norm(old) / norm(applied),
    }
    assert figures == pytest.approx({"rank": 1, "free_dimensions": 107, **expected})


@pytest.mark.parametrize("variant", [{}, *VARIANTS], ids=str)
@pytest.mark.parametrize("pause", [0, 17])
def test_a_state_dict_resumes_bit_for_bit(variant, pause):
    optimizer = wrapped(AdamW, torch.float32, **variant)
    train(optimizer, range(pause))
    twin = resumed(optimizer, wrapped(AdamW, torch.float32, seed=5, **variant))
    assert np.array_equal(train(twin, range(pause, 26)), train(optimizer, range(pause, 26)))
    assert twin.diagnostics() == optimizer.diagnostics()


def test_a_state_dict_keeps_its_meaning_in_another_memory_format():
    optimizer = OGL(momentum_sgd(new_weights()), by_task=False)
    train(optimizer, range(5))
    contiguous = [nn.Parameter(weight.detach().contiguous()) for weight in new_weights()]
    twin = resumed(optimizer, OGL(momentum_sgd(contiguous), by_task=False))
    assert_allclose(train(twin, range(5, 9)), train(optimizer, range(5, 9)), atol=1e-12)


@pytest.mark.parametrize(
    ("make_other", "message"),
    [
        (lambda: OGL(SGD(new_weights()[::-1], lr=7), by_task=False), "other shapes"),
        (lambda: wrapped(partial(SGD, lr=7), rank=3), "rank=3, not 8"),
        (lambda: SGD(new_weights(), lr=7), "wrapped optimizer"),
    ],
)
def test_a_foreign_state_dict_is_refused_and_changes_nothing(make_other, message):
    optimizer = wrapped()
    train(optimizer, range(3))
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(make_other().state_dict())
    assert np.array_equal(train(optimizer, range(3, 6)), train(wrapped(), range(6)))


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda weights: weights, "list of parameters"),
        (lambda weights: [weights, weights[:1]], "twice"),
        (lambda weights: [new_weights()], "does not hold"),
    ],
)
def test_bad_operations_are_refused(choose, message):
    weights = new_weights()
    with pytest.raises(ValueError, match=message):
        OGL(SGD(weights), operations=choose(weights))


def test_other_misuse_is_refused():
    with pytest.raises(TypeError, match="wraps an optimizer"):
        OGL(new_weights())
    with pytest.raises(TypeError, match="rnak"):
        wrapped(rnak=3)
    with pytest.raises(ValueError, match="complex"):
        wrapped(dtype=torch.complex64)
    with pytest.raises(ValueError, match="no gradient space"):
        wrapped().basis(torch.ones(3))
    mixed = [new_weights()[0], new_weights(torch.float32)[1]]
    with pytest.raises(ValueError, match="dtype or device"):
        OGL(SGD(mixed), operations=[mixed], unit="operation")
