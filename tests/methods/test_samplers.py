"""Each sampler's defining property."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from methods import Judge, SearchSpace, best_of_random, evolve
from methods.selection import EvolutionSettings
from tests.methods.toy import (
    CHOICES,
    IMAGES,
    LR,
    STEPS_PER_EPOCH,
    TRAINING,
    VALIDATION,
    Run,
    Toy,
    nth_batch,
    same,
)

PATHS = list(itertools.product(*map(range, CHOICES)))
CUT = (2, 0)
"""The edge and operation that cut the toy network."""

shapes = st.lists(st.integers(1, 5), min_size=1, max_size=4).map(tuple)


def sampler_on(choices, name, seed=0, **settings):
    supernet = Toy()
    supernet.rules = SearchSpace(choices, sum)
    return Run(name, supernet=supernet, seed=seed, **{name: settings}).sampler


def with_logits(sampler, scale=1.0):
    sampler.logits.data.copy_(torch.tensor(np.random.default_rng(5).normal(0, scale, sampler.logits.shape)))
    return sampler


def softmax_rows(sampler):
    return [row[:count].softmax(0).numpy() for row, count in zip(sampler.logits.detach(), CHOICES, strict=True)]


def follows(paths, chances):
    """Whether a chi-squared test accepts that the paths have these chances, given for each of `PATHS`."""
    counts = Counter(paths)
    return stats.chisquare([counts[path] for path in PATHS], np.array(chances) * len(paths)).pvalue > 1e-3


def independent(rows):
    return [np.prod([row[choice] for row, choice in zip(rows, path, strict=True)]) for path in PATHS]


def draws(sampler, count):
    return [route for _ in range(count) for route in sampler.draw()]


class Recorder:
    """Scores a path by its agreement with a target, and remembers what it was asked."""

    def __init__(self, target):
        self.target, self.asked = target, []

    def __call__(self, paths):
        self.asked += paths
        return self.agreement(paths)

    def agreement(self, paths):
        return (np.array(paths) == self.target).sum(1)


@pytest.mark.parametrize("name", ["randomnas", "spos", "setn", "multipath", "fairnas"])
def test_paths_are_uniform(name):
    assert follows(draws(Run(name).sampler, 500), [1 / len(PATHS)] * len(PATHS))


@pytest.mark.parametrize(
    ("name", "finds"), [("spos", True), ("fairnas", True), ("pada", True), ("randomnas", False), ("multipath", False)]
)
def test_evolution_finds_one_path_in_ten_million_and_random_search_does_not(name, finds):
    target = (3, 1, 4, 1, 0, 2, 2, 0, 3, 4)
    sampler = sampler_on((5,) * 10, name, **({} if finds else {"candidates": 1000}))
    assert (sampler.pick(Judge(Recorder(target))) == target) == finds


@given(shapes, st.integers(2, 12), st.integers(1, 4), st.integers(0, 99))
def test_evolution_scores_no_path_twice_and_returns_the_best_that_it_scored(choices, population, generations, seed):
    score, settings = Recorder((0,) * len(choices)), EvolutionSettings(population=population, generations=generations)
    best = evolve(settings, SearchSpace(choices, sum), Judge(score), np.random.default_rng(seed))
    assert len(set(score.asked)) == len(score.asked) <= population * generations
    assert score.agreement([best]) == score.agreement(score.asked).max()


def test_a_random_pick_keeps_to_the_candidates_that_can_be_looked_up():
    score = Recorder(PATHS[-1])
    best = best_of_random(100, SearchSpace(CHOICES, sum), Judge(score, PATHS[:4]), np.random.default_rng(0))
    assert (sorted(score.asked), best) == (PATHS[:4], PATHS[3])


@given(shapes, st.integers(0, 99))
def test_fairnas_uses_each_operation_of_an_edge_equally_often_in_every_step(choices, seed):
    paths = sampler_on(choices, "fairnas", seed).draw()
    assert len(paths) == max(choices)
    for count, used in zip(choices, zip(*paths, strict=True), strict=True):
        assert all(len(paths) // count <= used.count(choice) <= -(-len(paths) // count) for choice in range(count))


def test_fairnas_draws_new_paths_every_step():
    sampler = sampler_on((5,) * 6, "fairnas")
    assert len({frozenset(sampler.draw()) for _ in range(50)}) == 50


@pytest.mark.parametrize(("name", "count", "share"), [("fairnas", 4, 1), ("multipath", 3, 1 / 3)])
def test_fairnas_sums_its_losses_and_multipath_averages_them(name, count, share):
    run, before = Run(name), Run(name)
    paths = run.train()
    expected = before.gradients(nth_batch(TRAINING, 0), *[(path, share) for path in paths])
    assert len(paths) == count
    run.assert_gradients(dict(zip(run.weights, expected.values(), strict=True)))


def test_multipath_runs_as_many_paths_as_nsas():
    run = Run("randomnas+nsas")
    run.train(5)
    passes = []
    run.supernet.register_forward_hook(lambda *_: passes.append(1))
    run.train()
    assert len(passes) == len(Run("multipath").train())


def test_pada_draws_operations_and_images_by_their_gradient_norms():
    run, mirror = Run("pada", steps=2 * STEPS_PER_EPOCH), Run("randomnas")
    norms, errors = {}, []
    for path in run.train(STEPS_PER_EPOCH):
        batch = mirror.next_batch()
        logits = mirror.supernet(batch.images, path).detach().requires_grad_()
        torch.nn.functional.cross_entropy(logits, batch.labels, reduction="sum").backward()
        errors += logits.grad.norm(dim=1).tolist()
        mirror.follow(path)
        for choice, (weight,) in mirror.supernet.operations.items():
            if weight.grad is not None:
                norms.setdefault(choice, []).append(weight.grad.norm().item())

    def half_uniform(importance):
        return np.array(importance) / sum(importance) / 2 + 1 / len(importance) / 2

    checkpoint, orders = run.state(), []
    for seed in range(100):
        run.method.load_state_dict(checkpoint["method"])
        run.sampler.rng = np.random.default_rng(seed)
        orders += run.sampler.order_images().tolist()
    counts = np.bincount(orders, minlength=IMAGES)
    assert stats.chisquare(counts, half_uniform(errors) * len(orders)).pvalue > 1e-3 > stats.chisquare(counts).pvalue

    rows = [half_uniform([np.mean(norms.get((edge, at), 0)) for at in range(n)]) for edge, n in enumerate(CHOICES)]
    assert np.concatenate(run.sampler.chances) == pytest.approx(np.concatenate(rows))
    assert follows(draws(run.sampler, 2000), independent(rows))


def test_pada_is_uniform_in_the_first_epoch_and_on_edges_that_had_no_gradient():
    run = Run("pada", steps=2 * STEPS_PER_EPOCH)
    assert run.sampler.order_images() is None
    run.follow(*[(0, 1, 1)] * STEPS_PER_EPOCH)
    run.sampler.order_images()
    assert follows(draws(run.sampler, 500), [1 / len(PATHS)] * len(PATHS))


@pytest.mark.parametrize("name", ["gdas", "darts", "darts2", "drnas", "setn"])
def test_logits_learn_to_avoid_the_operation_that_cuts_the_network(name):
    run = Run(name, steps=30, **{name: {"lr": 0.05, "candidates": 1} if name == "setn" else {"lr": 0.05}})
    run.sampler.logits.data[CUT] = 0.3
    assert run.pick()[CUT[0]] == CUT[1]
    run.train(30)
    assert run.pick()[CUT[0]] != CUT[1]
    assert run.sampler.logits[CUT] < 0.2


@pytest.mark.parametrize("name", ["gdas", "darts", "darts2", "drnas"])
def test_the_pick_is_the_largest_logit_and_never_padding(name):
    run = Run(name)
    run.sampler.logits.data.copy_(torch.tensor([[-3, -1, -2, 9], [-1, -2, 9, 9], [0, 1, 2, 3]]))
    assert run.pick() == (1, 0, 3)


def test_logits_take_adams_steps_on_validation_batches():
    run = Run("setn")
    logits = run.sampler.logits.detach().clone().requires_grad_()
    adam = torch.optim.Adam([logits], 3e-4, betas=(0.5, 0.999), weight_decay=1e-3)
    for step in range(3):
        run.train()
        gates = [row[:count].softmax(0) for row, count in zip(logits, CHOICES, strict=True)]
        loss = run.context.loss(nth_batch(VALIDATION, step), torch.nn.utils.rnn.pad_sequence(gates, batch_first=True))
        (logits.grad,) = torch.autograd.grad(loss, logits)
        adam.step()
    torch.testing.assert_close(run.sampler.logits, logits, rtol=1e-9, atol=0)


def test_gdas_draws_paths_from_the_softmax_of_its_logits():
    sampler = with_logits(Run("gdas").sampler, 0.7)
    assert follows(draws(sampler, 2000), independent(softmax_rows(sampler)))


def test_gdas_cools_linearly():
    run = Run("gdas", steps=3)
    temperatures = []
    for _ in range(3):
        temperatures.append(run.method.diagnostics()["gdas_temperature"])
        run.train()
    assert temperatures == pytest.approx([10, 5.05, 0.1])


def test_second_order_darts_agrees_with_autograd_through_the_unrolled_step():
    run = Run("darts2", darts2={"radius": 1e-5})
    run.train(3)
    sampler, training = with_logits(run.sampler), run.next_batch()
    validation = nth_batch(VALIDATION, run.validations)

    steps = torch.autograd.grad(run.context.loss(training, sampler.gates()), run.weights, create_graph=True)
    unrolled = Toy()
    moved = {
        weight: weight - LR * (step + 1e-3 * weight + 0.5 * run.optimizer.state[weight]["momentum_buffer"])
        for weight, step in zip(run.weights, steps, strict=True)
    }
    unrolled.operations = {choice: [moved[weight]] for choice, (weight,) in run.supernet.operations.items()}
    named = {name: moved[weight] for name, weight in run.supernet.named_parameters()}
    outputs = torch.func.functional_call(unrolled, named, (validation.images, sampler.gates()))
    (exact,) = torch.autograd.grad(torch.nn.functional.cross_entropy(outputs, validation.labels), sampler.logits)
    first_order = sampler.logit_gradient(validation)

    run.train()
    torch.testing.assert_close(sampler.logits.grad, exact, rtol=1e-6, atol=1e-10)
    assert (first_order - exact).norm() > 0.05 * exact.norm()


def test_second_order_darts_leaves_the_weight_step_as_it_is():
    first, second = Run("darts"), Run("darts2")
    first.train()
    second.train()
    assert same(*([run.state()[key] for key in ("supernet", "optimizer")] for run in (first, second)))


def test_drnas_draws_from_the_dirichlet_and_differentiates_through_the_draw():
    sampler = Run("drnas").sampler
    sampler.logits.data[0, :3] = torch.tensor([2.0, 0.0, np.log(0.5)])
    concentration = np.array([3, 1, 0.5])
    assert stats.kstest([gates[0, 0].item() for gates in draws(sampler, 300)], stats.beta(3, 1.5).cdf).pvalue > 1e-3

    # The mean is c₀ / Σc, and elu's slope is 1 above zero and c below.
    slope_of_mean = (np.array([4.5, 0, 0]) - 3) / 4.5**2 * concentration.clip(max=1)
    shares = torch.stack([sampler.gates()[0, 0] for _ in range(1000)])
    (gradient,) = torch.autograd.grad(shares.mean(), sampler.logits)
    assert gradient[0].tolist() == pytest.approx([*slope_of_mean, 0], rel=0.1)


@given(shapes, st.integers(1, 30))
def test_setn_scores_exactly_its_likeliest_paths(choices, count):
    sampler = with_logits(sampler_on(choices, "setn", candidates=count))
    everything = itertools.product(*map(range, choices))
    logits = sampler.logits.detach().numpy()
    likeliest = sorted(everything, key=lambda path: -logits[range(len(path)), path].sum())[:count]
    score = Recorder(likeliest[-1])
    assert sampler.pick(Judge(score)) == likeliest[-1]
    assert score.asked == likeliest


def test_enas_learns_to_avoid_the_operation_that_cuts_the_network():
    run = Run("enas", enas={"lr": 0.05, "updates": 6, "samples": 10})
    run.train(3 * STEPS_PER_EPOCH)
    assert np.mean([path[CUT[0]] == CUT[1] for path in draws(run.sampler, 200)]) < 0.1
    assert run.validations == 3 * 6 * 10
    assert 0.5 < run.method.diagnostics()["enas_baseline"] < 1


def test_enas_reports_the_true_chance_and_entropy_of_its_samples():
    controller = Run("enas").sampler.controller
    for weight in controller.parameters():
        weight.data *= 8
    with torch.no_grad():
        paths, log_chances, entropies = controller(4000)
    chances = dict(zip(paths, log_chances.exp().tolist(), strict=True))
    assert follows(paths, [chances[path] for path in PATHS])
    assert not follows(paths, [1 / len(PATHS)] * len(PATHS))
    assert entropies.mean().item() == pytest.approx(stats.entropy(list(chances.values())), rel=0.01)


def test_enas_trains_its_controller_after_each_epoch_and_after_the_last_step():
    run, updated = Run("enas", steps=STEPS_PER_EPOCH + 2), []
    for _ in range(run.context.steps):
        before = run.sampler.controller.head.bias.clone()
        run.train()
        updated.append(not torch.equal(before, run.sampler.controller.head.bias))
    assert np.flatnonzero(updated).tolist() == [STEPS_PER_EPOCH - 1, STEPS_PER_EPOCH + 1]


@pytest.mark.parametrize(("preference", "odds"), [(0, [1, 1, 1, 1]), (1, [1, 1, 2, 3]), (2.5, [1, 1, 3.5, 6])])
def test_weighted_draws_each_operation_at_the_odds_of_its_size(preference, odds):
    sampler = Run("weighted", weighted={"preference": preference}).sampler
    counts = np.bincount([sampler.draw()[0][2] for _ in range(4000)])
    assert stats.chisquare(counts, 4000 * np.array(odds) / sum(odds)).pvalue > 0.001
