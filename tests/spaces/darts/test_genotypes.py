import itertools
import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, kendalltau

import bench
from bench.jobs.forgetting import rival
from bench.spaces.darts.genotype import OPERATIONS, STATES, pairs
from bench.spaces.registry import load_space
from methods.errors import UserError

DARTS = load_space("darts")
RULES = DARTS.rules(DARTS.shape)
generators = st.integers(0, 2**32).map(np.random.default_rng)
genotypes = generators.map(RULES.sample)
TEXT = (
    "Genotype(normal=[('sep_conv_3x3', 0), ('sep_conv_3x3', 1), ('sep_conv_3x3', 0), ('sep_conv_3x3', 1), "
    "('skip_connect', 0), ('sep_conv_3x3', 1), ('skip_connect', 0), ('dil_conv_3x3', 2)], normal_concat=[2, 3, 4, 5], "
    "reduce=[('max_pool_3x3', 0), ('max_pool_3x3', 1), ('max_pool_3x3', 1), ('skip_connect', 2), ('max_pool_3x3', 0), "
    "('skip_connect', 2), ('max_pool_3x3', 1), ('skip_connect', 2)], reduce_concat=[2, 3, 4, 5])"
)


def is_valid(path):
    states = np.split(np.array(path), np.cumsum([2, 3, 4, 5, 2, 3, 4]))
    return len(path) == 28 and set(path) <= set(range(8)) and all(np.count_nonzero(each) == 2 for each in states)


def test_sampling_is_uniform_over_each_state_and_states_are_independent():
    rng = np.random.default_rng(0)
    paths = [RULES.sample(rng) for _ in range(8000)]
    kinds = [len(list(itertools.combinations(state, 2))) * 49 for state in STATES]
    assert DARTS.count == np.prod(kinds, dtype=object) == (180 * 7**8) ** 2
    for state, count in zip(STATES, kinds, strict=True):
        seen = Counter(path[state.start : state.stop] for path in paths)
        assert len(seen) == count
        assert chisquare(list(seen.values())).pvalue > 1e-3
    wirings = Counter(tuple(map(bool, path[2:14])) for path in paths)
    assert (len(wirings), chisquare(list(wirings.values())).pvalue > 1e-3) == (180, True)


@given(genotypes, genotypes, st.floats(0, 1), generators)
def test_every_way_to_make_one_gives_a_genotype(one, other, chance, rng):
    child, unlike, around = RULES.cross(one, other, chance, rng), RULES.unlike(one, rng), RULES.neighbours(one)
    derived = RULES.derive(torch.tensor(rng.normal(size=(28, 8))))
    assert all(map(is_valid, [one, child, unlike, derived, RULES.mutate(one, chance, rng), *around]))
    assert all(pairs(child, [state]) in (pairs(one, [state]), pairs(other, [state])) for state in STATES)
    assert not any(new and new == old for new, old in zip(unlike, one, strict=True))
    assert RULES.mutate(one, 0, rng) == one != RULES.mutate(one, 1, rng)
    assert len({one, *around}) == 1 + 16 * 6 + 2 * 2 * (0 + 1 + 2 + 3)


def test_derivation_passes_over_none_and_keeps_the_strongest_edges():
    gates = torch.full((28, 8), 0.01)
    gates[:, 0] = 0.9
    gates[9:14, 5] = torch.tensor([0.02, 0.05, 0.03, 0.04, 0.02])
    gates[13, 2] = 0.06
    assert RULES.derive(gates)[9:14] == (0, 5, 0, 0, 2)


@given(genotypes, st.integers(0, 16))
def test_a_rival_shares_that_many_operations(path, shared):
    other = rival(DARTS, path, shared)
    assert (is_valid(other), sum(bool(a) and a == b for a, b in zip(path, other, strict=True))) == (True, shared)


@given(genotypes)
def test_text_round_trips(path):
    assert DARTS.parse(DARTS.format(path)) == DARTS.read(list(path)) == path


def test_it_is_read_as_codebases_write_it():
    fields = eval(TEXT, {"Genotype": dict})
    grouped = fields | {name: [fields[name][at : at + 2][::-1] for at in (0, 2, 4, 6)] for name in ("normal", "reduce")}
    spellings = [
        TEXT.upper(),
        f"DARTS_V2 = {TEXT}\n".replace("), ", "),  # step 1\n"),
        "GENOTYPE=" + TEXT.replace("[2, 3, 4, 5]", "range(2, 6)"),
        TEXT.replace(", 1)", ", np.int64(1))")[:-1] + ", connectN=None, connects=None)",
        json.dumps(grouped),
        {name: grouped[name] for name in ("reduce", "normal")},
    ]
    assert {DARTS.format(DARTS.read(each)) for each in spellings} == {TEXT}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no 'normal='"),
        ("|nor_conv_3x3~0|", "no 'normal='"),
        (TEXT.partition("reduce")[0], "no 'reduce='"),
        (TEXT + TEXT, "more than one"),
        (TEXT.replace("('sep_conv_3x3', 0), ", "", 1), "must hold 8 pairs"),
        (TEXT.replace("3x3', 0)", "3x3', 0.5)", 1), "must hold 8 pairs"),
        (TEXT.replace("dil_conv_3x3", "none"), "cannot hold 'none'"),
        (TEXT.replace("dil_conv_3x3", "dil_conv3x3"), "Did you mean 'dil_conv_3x3'"),
        (TEXT.replace("3x3', 1)", "3x3', 2)", 1), "state 2 of 'normal' reads state 2"),
        (TEXT.replace("3x3', 1)", "3x3', -1)", 1), "reads state -1"),
        (TEXT.replace("3x3', 1)", "3x3', 0)", 1), "twice"),
        (TEXT.replace("[2, 3, 4, 5]", "[4, 5]", 1), "normal_concat must be"),
        ("1" * 28, "not an architecture of the DARTS space"),
    ],
)
def test_a_malformed_one_is_told_why(text, cause):
    with pytest.raises(UserError, match=cause):
        DARTS.read(text)


def test_the_table_has_its_published_figures_and_is_not_tuned_on(real_data, no_miniatures):
    table = DARTS.table("cifar10")
    accuracies = table.test["cifar10"]
    assert (len(accuracies), round(accuracies.mean(), 2), round(accuracies.std(), 2)) == (214, 97.03, 0.23)
    assert kendalltau(table.live_sizes(table.rows), accuracies).statistic == pytest.approx(0.17, abs=0.01)
    assert {operation for row in table.rows for operation in row} == set(range(len(OPERATIONS)))
    with pytest.raises(UserError, match="too small to split"):
        bench.tune("darts", 1, "randomnas", out=real_data / "study", mlflow=False)
