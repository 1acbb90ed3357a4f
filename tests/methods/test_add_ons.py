"""Each add-on's defining property, against plain autograd and NumPy."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial.distance import hamming

from methods import Judge, SearchSpace, Term
from methods.addons.muon import orthogonalised
from methods.addons.nsas import NSASSettings, novelty
from tests.methods.toy import CHOICES, LR, VALIDATION, Run, Toy, nth_batch, same, size

LARGEST, SMALLEST, MIDDLE = (2, 0, 3), (0, 1, 1), (1, 0, 3)


@pytest.mark.parametrize(("name", "off"), [("nsas", {"beta": 0}), ("wpl", {"alpha": 0})])
def test_a_weight_of_zero_gives_the_baseline(name, off):
    plain, run = Run("randomnas"), Run(f"randomnas+{name}", **{name: off})
    plain.train(15)
    run.train(15)
    assert same(run.state()["supernet"], plain.state()["supernet"])


@pytest.mark.parametrize("name", ["nsas", "wpl", "di"])
def test_in_turns_nothing_is_protected_before_the_first_turn_ends(name):
    plain, run = Run("randomnas"), Run(f"randomnas+{name}", in_turns=True)
    for steps, untouched in [(15, True), (2, False)]:
        plain.follow(*[LARGEST if untouched else MIDDLE] * steps)
        run.follow(*[LARGEST if untouched else MIDDLE] * steps)
        assert same(run.state()["supernet"], plain.state()["supernet"]) == untouched
        run.add_ons[0].end_turn()


def test_the_archived_losses_of_nsas_change_the_gradient():
    run = Run("randomnas+nsas", nsas={"beta": 0.4})
    run.follow(LARGEST, MIDDLE)
    expected = run.gradients(run.next_batch(), (SMALLEST, 0.6), (LARGEST, 0.2), (MIDDLE, 0.2))
    run.follow(SMALLEST)
    run.assert_gradients(expected)
    assert run.supernet.operations[0, 2][0].grad.any()


def test_nsas_keeps_the_scale_of_a_summed_loss():
    run = Run("fairnas+nsas")
    run.train()
    terms = run.add_ons[0].reweigh([Term(SMALLEST, 1)] * 4)
    assert [term.weight for term in terms] == [0.5] * 4 + [1, 1]


def test_the_archive_holds_the_most_novel_paths_of_the_window():
    run = Run("randomnas+nsas", nsas={"window": 6, "neighbours": 2})
    (nsas,) = run.add_ons
    run.follow(LARGEST, LARGEST, SMALLEST, LARGEST, MIDDLE, LARGEST)
    assert nsas.archive == [SMALLEST, MIDDLE]
    run.follow(*[LARGEST] * 3)
    assert nsas.archive == [MIDDLE, LARGEST]


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4), min_size=2, max_size=12), st.integers(1, 15))
def test_novelty_is_the_mean_distance_to_the_nearest_others(paths, neighbours):
    expected = [
        np.mean(sorted(hamming(path, other) for other in paths[:at] + paths[at + 1 :])[:neighbours])
        for at, path in enumerate(paths)
    ]
    assert novelty(paths, neighbours) == pytest.approx(expected)


def test_an_archive_larger_than_the_window_is_refused():
    with pytest.raises(ValidationError, match="archive must not exceed window"):
        NSASSettings(archive=8, window=4)


def test_the_penalty_of_wpl_has_the_gradient_that_autograd_gives_it():
    run = Run("randomnas+wpl", wpl={"interval": 3, "alpha": 7})
    fisher = dict.fromkeys(run.weights, 0)
    for renewal, path in enumerate([LARGEST, MIDDLE]):
        run.follow(*[path] * 3)
        for weight, gradient in run.gradients(nth_batch(VALIDATION, renewal), (path, 1)).items():
            if gradient is not None:
                fisher[weight] = 0.1 * fisher[weight] + 0.9 * gradient**2
    anchor = {weight: weight.detach().clone() for weight in run.weights}
    run.follow(LARGEST)

    def penalty():
        return 7 / 2 * sum((fisher[weight] * (weight - anchor[weight]) ** 2).sum() for weight in run.weights)

    pulls = dict(zip(run.weights, torch.autograd.grad(penalty(), run.weights), strict=True))
    assert pulls[run.supernet.operations[0, 2][0]].abs().max() > 1e-6
    plain = run.gradients(run.next_batch(), (LARGEST, 1))
    run.follow(LARGEST)
    run.assert_gradients({weight: None if each is None else each + pulls[weight] for weight, each in plain.items()})
    run.follow(LARGEST)
    assert run.method.diagnostics()["wpl_penalty"] == pytest.approx(penalty().item())


def test_the_validation_pass_of_wpl_leaves_the_training_gradients_alone():
    run = Run("randomnas+wpl", wpl={"interval": 2})
    run.follow(LARGEST)
    expected = run.gradients(run.next_batch(), (MIDDLE, 1))
    run.follow(MIDDLE)
    assert run.validations == 1
    run.assert_gradients(expected)


def patches(mean, kernel, stride):
    padded = np.pad(mean, [(0, 0), *[(kernel // 2,) * 2] * 2])
    corners = itertools.product(range(0, mean.shape[1], stride), repeat=2)
    return [padded[:, top : top + kernel, left : left + kernel].ravel() for top, left in corners]


def recursive_projectors(run, paths, alpha):
    """Train the paths, and build each convolution's projector patch by patch, as recursive least squares does."""
    projectors = {}

    def record(weight, x, stride):
        projector = projectors.setdefault(weight, np.eye(weight[0].numel()))
        for patch in patches(x.numpy().mean(0), weight.shape[-1], stride):
            gain = projector @ patch
            projector -= np.outer(gain, gain) / (alpha + patch @ gain)

    with run.supernet.watched(record):
        run.follow(*paths)
    return {weight: torch.tensor(projector) for weight, projector in projectors.items()}


@pytest.mark.parametrize("in_turns", [False, True])
@pytest.mark.parametrize("scope", ["operations", "all"])
def test_di_multiplies_the_gradient_by_the_projector_of_earlier_inputs(scope, in_turns):
    run = Run("randomnas+di", in_turns=in_turns, di={"alpha": 0.05, "scope": scope})
    projectors = recursive_projectors(run, [LARGEST, MIDDLE, LARGEST], alpha=0.05)
    if scope == "operations":
        del projectors[run.supernet.stem]
    if in_turns:
        run.add_ons[0].end_turn()
        run.follow(MIDDLE)
    assert run.method.diagnostics() == pytest.approx(
        {
            "di_effective_rank": np.mean([projector.trace() for projector in projectors.values()]),
            "di_dimensions": np.mean([len(projector) for projector in projectors.values()]),
        }
    )
    expected = run.gradients(run.next_batch(), ((2, 0, 2), 1))
    for weight, projector in projectors.items():
        if expected[weight] is not None:
            expected[weight] = (expected[weight].flatten(1) @ projector).view(weight.shape)
    run.follow((2, 0, 2))
    run.assert_gradients(expected)


def test_the_projector_of_di_loses_rank_with_every_step():
    run, ranks = Run("randomnas+di", di={"alpha": 0.01}), []
    for _ in range(10):
        run.follow(LARGEST)
        ranks.append(run.method.diagnostics()["di_effective_rank"])
    assert (np.diff(ranks) < 0).all()
    assert ranks[-1] < run.method.diagnostics()["di_dimensions"] / 2


def test_dynas_keeps_the_rate_of_large_paths_high_for_longer():
    share = math.log(size(MIDDLE) / size(SMALLEST)) / math.log(size(LARGEST) / size(SMALLEST))
    run = Run("randomnas+dynas", steps=4)
    for done, (path, gamma) in enumerate([(MIDDLE, 0), (SMALLEST, 4), (LARGEST, 1 / 4), (MIDDLE, 4 - 3.75 * share)]):
        run.follow(path)
        assert run.optimizer.param_groups[0]["lr"] == pytest.approx(LR * (1 - done / 4) ** gamma)


@given(st.lists(st.lists(st.integers(0, 50), min_size=1, max_size=4), min_size=1, max_size=3))
def test_the_exponents_of_dynas_span_their_range_in_any_space(costs):
    supernet = Toy()
    supernet.rules = SearchSpace(tuple(map(len, costs)), lambda path: 1 + sum(map(list.__getitem__, costs, path)))
    (dynas,) = Run("randomnas+dynas", supernet=supernet).add_ons
    exponents = [dynas.exponent(path) for path in itertools.product(*map(range, supernet.rules.choices))]
    all_one_size = all(len(set(edge)) == 1 for edge in costs)
    assert (min(exponents), max(exponents)) == pytest.approx((1, 1) if all_one_size else (1 / 4, 4))


def test_dynas_shares_momentum_only_among_paths_that_agree_on_its_edge():
    run = Run("randomnas+dynas")
    (dynas,), stem, momenta = run.add_ons, run.supernet.stem, {}
    for number, path in enumerate([LARGEST, SMALLEST, MIDDLE, SMALLEST, LARGEST, SMALLEST, LARGEST]):
        if number == 5:
            dynas.end_turn()
            momenta.clear()
        before = stem.detach().clone()
        gradient = run.gradients(run.next_batch(), (path, 1))[stem] + 1e-3 * before
        momentum = momenta[path[dynas.edge]] = 0.5 * momenta.get(path[dynas.edge], 0) + gradient
        run.follow(path)
        torch.testing.assert_close(stem, before - run.optimizer.param_groups[0]["lr"] * (gradient + 0.5 * momentum))


def test_dynas_gives_each_of_several_paths_its_own_rate():
    run = Run("fairnas+dynas", steps=2)
    run.context.step, run.optimizer.param_groups[0]["weight_decay"] = 1, 0
    run.sampler.draw = lambda: [SMALLEST, LARGEST]
    stem = run.supernet.stem
    expected = run.gradients(run.next_batch(), (SMALLEST, 0.5**4), (LARGEST, 0.5**0.25))[stem]
    before = stem.detach().clone()
    run.train()
    torch.testing.assert_close(stem, before - LR * 1.5 * expected)


def test_fresh_nsas_adds_a_uniform_path_and_one_that_differs_from_it_on_every_edge():
    (nsas,) = Run("randomnas+nsas", nsas={"paths": "fresh", "beta": 0.8}).add_ons
    steps = [nsas.reweigh([Term(MIDDLE, 1)]) for _ in range(600)]
    assert [term.weight for term in steps[0]] == pytest.approx([0.2, 0.4, 0.4])
    assert all(hamming(first.route, second.route) == 1 for _, first, second in steps)
    for place in (1, 2):
        assert {terms[place].route for terms in steps} == set(itertools.product(*map(range, CHOICES)))


def test_wpl_can_wait_and_can_leave_the_shared_layers_free():
    plain, run = (
        Run("randomnas", steps=11),
        Run("randomnas+wpl", steps=11, wpl={"interval": 2, "warmup": 0.5, "scope": "operations"}),
    )
    for each in (plain, run):
        each.follow(*[LARGEST] * 5)
    assert same(run.state()["supernet"], plain.state()["supernet"])
    for each in (plain, run):
        each.follow(LARGEST)
    assert run.supernet.stem.equal(plain.supernet.stem)
    assert not run.supernet.operations[0, 2][0].equal(plain.supernet.operations[0, 2][0])


def test_dynas_may_choose_any_edge():
    assert {Run("randomnas+dynas", seed=seed).add_ons[0].edge for seed in range(12)} == set(range(len(CHOICES)))


def test_muon_steps_convolutions_as_pytorchs_does_and_leaves_the_rest_to_sgd():
    plain, run = Run("randomnas"), Run("randomnas+muon", muon={"lr": 0.03, "weight_decay": 0.2})
    (weight,) = run.supernet.operations[0, 2]
    start, unused = weight.detach().flatten(1).clone(), run.supernet.operations[0, 1][0].clone()
    flat = start.clone().requires_grad_()
    theirs = torch.optim.Muon([flat], lr=0.03, weight_decay=0.2, momentum=0.5)
    plain.follow(LARGEST)
    for step in range(4):
        run.follow(LARGEST)
        flat.grad = weight.grad.flatten(1).clone()
        theirs.step()
        assert run.supernet.classifier.equal(plain.supernet.classifier) == (step == 0)
    # PyTorch iterates in bfloat16.
    assert (weight.flatten(1) - flat).norm() < 0.05 * (flat - start).norm()
    assert run.supernet.operations[0, 1][0].equal(unused)


@given(st.integers(0, 2**16), st.integers(1, 12), st.integers(1, 12))
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(seed, rows, columns):
    rng = np.random.default_rng(seed)
    left, values, right = np.linalg.svd(rng.normal(size=(rows, columns)), full_matrices=False)
    matrix = left * rng.uniform(1, 20, len(values)) @ right
    levelled = left.T @ orthogonalised(torch.tensor(matrix)[None])[0].numpy() @ right.T
    assert levelled == pytest.approx(np.diag(levelled.diagonal()), abs=1e-9)
    assert 0.65 < levelled.diagonal().min() <= levelled.diagonal().max() < 1.25


@pytest.mark.parametrize("name", ["randomnas+muon+ogl", "randomnas+ogl+muon"])
def test_ogl_projects_muons_update(name):
    run = Run(name, ogl={"rank": 2})
    run.follow(*[LARGEST] * 4)
    (weight,) = run.supernet.operations[0, 2]
    basis, before = run.method.optimizer.basis(weight).flatten(1), weight.detach().clone()
    run.follow(LARGEST)
    step = (weight - before).flatten()
    assert len(basis) == 2 and (basis @ step).norm() < 1e-9 < step.norm()


def test_an_exhaustive_pick_is_the_best_of_the_space_or_of_the_candidates():
    method = Run("gdas+exhaustive+muon").method
    for best in itertools.product(*map(range, CHOICES)):
        assert method.pick(Judge(lambda paths, best=best: np.array([path == best for path in paths]))) == best
    assert method.pick(Judge(lambda paths: np.array(list(map(size, paths))), [SMALLEST, MIDDLE])) == MIDDLE
