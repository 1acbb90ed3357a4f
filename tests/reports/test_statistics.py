import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.reports.leaderboard import leaderboard_frame
from bench.reports.rankings import rank
from bench.reports.statistics import estimate, paired_differences, winner
from tests.reports.synthetic import forget_result, in_memory, result, results

samples = st.lists(st.integers(-500, 500).map(lambda value: value / 7), min_size=2, max_size=9, unique=True)


@given(samples)
def test_the_interval_of_a_mean_is_students(values):
    found = estimate(values)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=1e-9)


@given(samples, st.integers(1, 6))
def test_differences_are_paired_by_seed_and_corrected_for_their_number(values, comparisons):
    first = dict(enumerate(values)) | {100: 1e6}
    second = {seed: seed * 0.31 for seed in reversed(range(len(values) + 2))}
    expected = stats.ttest_rel(values, [second[seed] for seed in range(len(values))])
    found = paired_differences([(first, second)] * comparisons)[0]
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(1 - 0.05 / comparisons), abs=1e-6)
    assert found.differs_from_zero == (len(values) > 2 and expected.pvalue * comparisons < 0.05)


def simulated_rankings(methods, seeds, count, lead=0.0):
    """Rankings of methods whose true tau is 0.3, but for the last one's `lead`. Runs of one seed share some luck."""
    random = np.random.default_rng([methods, seeds])
    names = ["randomnas", *(f"method{number}" for number in range(1, methods))]
    runs = in_memory([run for name in names for run in results(name, [0] * seeds)])
    for _ in range(count):
        noise = np.linspace(0.01, 0.03, methods)[:, None] * random.normal(size=(methods, seeds))
        taus = 0.3 + random.normal(0, 0.03, seeds) + noise
        taus[-1] += lead
        for run, tau in zip(runs, taus.flat, strict=True):
            run.metrics["kendall_tau"] = float(tau)
        yield rank(runs)[0]


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("methods", [2, 5])
def test_equal_methods_are_covered_and_seldom_have_a_winner(methods, seeds):
    rankings = [
        (
            np.mean([abs((found := row.estimate("kendall_tau")).mean - 0.3) <= found.margin for row in ranking.rows]),
            any(found.differs_from_zero for found in ranking.baselines.differences[ranking.headline].values()),
            ranking.winner is not None,
        )
        for ranking in simulated_rankings(methods, seeds, 2500)
    ]
    coverage, any_difference, any_winner = np.mean(rankings, axis=0)
    assert coverage == pytest.approx(0.95, abs=0.012)
    assert any_winner <= 0.05
    assert 0.02 <= any_difference <= 0.065


def test_a_clear_lead_wins():
    winners = [ranking.winner and ranking.winner.label for ranking in simulated_rankings(4, 5, 100, lead=0.12)]
    assert winners.count("method3") >= 90
    assert set(winners) <= {"method3", None}


def test_a_winner_must_beat_every_rival_on_three_shared_seeds():
    best, weak = {0: 0.9, 1: 0.91, 2: 0.92}, {0: 0.1, 1: 0.11, 2: 0.11}
    assert winner([weak, best]) == 1
    assert winner([best]) is None
    assert winner([weak, best, {0: 0.95, 1: 0.2, 2: 0.1}]) is None
    assert winner([best, {0: 0.1, 1: 0.11}]) is None
    assert winner([best, {3: 0.1, 4: 0.11, 5: 0.11}]) is None
    assert winner([best, best]) is None


def test_a_method_cannot_win_on_the_seeds_that_survived():
    runs = results("randomnas", [0.1, 0.12, 0.11, 0.1]) + results("gdas", [0.5, 0.51, 0.52])
    assert rank(in_memory(runs))[0].winner.label == "gdas"
    assert rank(in_memory([*runs, result("gdas", 3, status="failed")]))[0].winner is None


@pytest.mark.parametrize(("accuracy", "winners"), [(54.5, ["randomnas+ogl"]), (20, [])])
def test_a_frozen_network_does_not_win_for_forgetting_nothing(accuracy, winners):
    runs = [forget_result("randomnas", seed, 4 + seed / 10, 55) for seed in range(3)]
    runs += [forget_result("randomnas+ogl", seed, 0, accuracy) for seed in range(3)]
    frame = leaderboard_frame(rank(in_memory(runs)))
    assert list(frame["label"]) == ["randomnas+ogl", "randomnas"]
    assert list(frame[frame["winner"]]["label"]) == winners
