import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.data.table import load_table
from bench.measuring.ranking import kendall_tau, pick_metrics, rank_metrics
from bench.measuring.references import CEILING, LIVE_SIZE, OPTIMUM, RANDOM, SIZE, reference_rows
from bench.spaces.nb201.architecture import ALL, CONV1, CONV3, SKIP, live, parameter_count
from bench.spaces.table import Table
from tests.spaces.default import NB201

tied_pairs = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9)), min_size=10, max_size=40).map(
    lambda pairs: np.array([(0, 1), (0, 0), (6, 9), (6, 3), *pairs], dtype=float).T
)


def measure(scores, accuracies, architectures=None):
    architectures = architectures or ALL[: len(scores)]
    sizes = np.array([parameter_count(live(architecture)) for architecture in architectures])
    return rank_metrics(np.array(scores, dtype=float), np.array(accuracies, dtype=float), sizes)


def tau_of_pairs(scores, truth, pairs):
    signs = np.array([(np.sign(scores[i] - scores[j]), np.sign(truth[i] - truth[j])) for i, j in pairs]).reshape(-1, 2)
    untied = np.abs(signs).sum(axis=0).prod()
    return pytest.approx(signs.prod(axis=1).sum() / np.sqrt(untied)) if untied else None


@given(tied_pairs)
def test_every_tau_equals_a_count_over_its_pairs(pair):
    scores, truth = pair
    architectures = ALL[3000::97][: len(scores)]
    sizes = [parameter_count(live(architecture)) for architecture in architectures]
    pairs = list(itertools.combinations(range(len(scores)), 2))
    top = [(truth > value).sum() < round(len(truth) / 5) for value in truth]
    metrics = measure(scores, truth, architectures)
    assert metrics["kendall_tau"] == tau_of_pairs(scores, truth, pairs)
    assert metrics["tau_top20"] == tau_of_pairs(scores, truth, [(i, j) for i, j in pairs if top[i] and top[j]])
    assert metrics["tau_equal_size"] == tau_of_pairs(scores, truth, [(i, j) for i, j in pairs if sizes[i] == sizes[j]])
    assert metrics["equal_size_pairs"] == sum(sizes[i] == sizes[j] and truth[i] != truth[j] for i, j in pairs)


@given(tied_pairs)
def test_intervals_equal_a_jackknife_that_recomputes_each_correlation(pair):
    metrics, count = measure(*pair), pair.shape[1]
    for key, correlate in (("kendall_tau", stats.kendalltau), ("spearman", stats.spearmanr)):
        whole = correlate(*pair).statistic
        left_out = np.array([correlate(*np.delete(pair, entry, axis=1)).statistic for entry in range(count)])
        error = np.sqrt((count - 1) / count * ((left_out - left_out.mean()) ** 2).sum())
        expected = np.tanh(stats.t.interval(0.95, count - 1, np.arctanh(whole), error / (1 - whole**2)))
        assert [metrics[key], metrics[f"{key}_low"], metrics[f"{key}_high"]] == pytest.approx([whole, *expected])


def test_the_interval_covers_the_tau_of_a_normal_population():
    random, correlation = np.random.default_rng(0), 0.7
    samples = random.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], size=(250, 60))
    tau = 2 / np.pi * np.arcsin(correlation)
    results = [measure(*sample.T) for sample in samples]
    assert (
        0.92 <= np.mean([result["kendall_tau_low"] <= tau <= result["kendall_tau_high"] for result in results]) < 0.99
    )


def test_precision_shares_the_last_places_among_tied_scores():
    truth = np.arange(60.0)
    scores = np.zeros(60)
    scores[59], scores[[58, 0, 1, 2]] = 2, 1
    assert measure(scores, truth)["precision_top5"] == pytest.approx((1 + 2 / 4) / 3)
    assert measure(np.zeros(60), truth)["precision_top5"] == pytest.approx(0.05)
    assert measure(truth // 7, truth // 7)["precision_top5"] == 1


def test_absent_truth_is_left_out_and_a_missing_score_goes_last():
    assert measure([1, 2, 9, 3], [10, 20, np.nan, 30])["architectures"] == 3
    assert kendall_tau(np.array([1, 2, 9, 3]), np.array([10, 20, np.nan, 30])) == pytest.approx(1)
    assert kendall_tau(np.array([1, 2, np.nan]), np.array([10, 20, 30])) == pytest.approx(-1 / 3)


@pytest.mark.parametrize(
    ("scores", "truth"), [([1], [5]), ([1, 1, 1], [1, 2, 3]), ([1, 2, 3], [4, 4, 4]), ([1, 2], [np.nan, np.nan])]
)
def test_undefined_values_are_none(scores, truth):
    metrics = measure(scores, truth)
    assert metrics["kendall_tau"] is metrics["spearman"] is metrics["tau_equal_size"] is None
    assert "NaN" not in json.dumps(metrics)


def test_picks_and_reference_rows_on_a_small_table():
    cells = [(SKIP,) * 6, (CONV1,) * 6, (CONV3,) * 6]
    columns = {"a": [(55, 50), (70, 90), (80, 70)], "b": [(30, 30), (10, 10), (20, 20)]}
    table = Table.of("small", NB201, {name: dict(zip(cells, pairs, strict=True)) for name, pairs in columns.items()})
    assert pick_metrics(cells[2], table) == {
        "test_accuracy_a": 70,
        "regret_a": 20,
        "test_accuracy_b": 20,
        "regret_b": 10,
    }
    assert set(pick_metrics(ALL[0], table).values()) == {None}
    rows = reference_rows(cells, table, "a")
    assert {name: (row["kendall_tau"], row["regret_a"], row["regret_b"]) for name, row in rows.items()} == {
        RANDOM: (0, 20, 10),
        SIZE: (pytest.approx(1 / 3), 20, 10),
        LIVE_SIZE: (pytest.approx(1 / 3), 20, 10),
        CEILING: (pytest.approx(1 / 3), 20, 10),
        OPTIMUM: (pytest.approx(1), 0, 0),
    }


def test_reference_rows_of_nas_bench_201(real_data):
    rows = reference_rows(ALL, load_table("cifar10"), "cifar10")
    taus = [rows[name]["kendall_tau"] for name in (SIZE, LIVE_SIZE, CEILING)]
    assert taus == pytest.approx([0.577, 0.654, 0.891], abs=1e-3)
    assert rows[OPTIMUM]["test_accuracy_cifar10"] == pytest.approx(94.37, abs=0.01)
