import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.reports.leaderboard import leaderboard_frame
from bench.reports.rankings import rank
from bench.reports.statistics import Estimate, difference, estimate, survivors, winner
from tests.reports.synthetic import forget_result, in_memory, result, results

samples = st.lists(st.integers(-500, 500).map(lambda value: value / 7), min_size=3, max_size=9, unique=True)


def agrees(found, test):
    expected = (*test.confidence_interval(), test.pvalue)
    return (found.low, found.high, found.p_value) == pytest.approx(expected, abs=1e-6)


@given(samples)
def test_the_interval_of_a_mean_is_students(values):
    assert agrees(estimate(values), stats.ttest_1samp(values, 0))


@given(samples, samples)
def test_a_difference_is_welchs_on_every_seed_unless_it_can_be_paired(first, second):
    expected = stats.ttest_ind(first, second, equal_var=False)
    assert agrees(difference(dict(enumerate(first)), dict(enumerate(second)), paired=False), expected)
    assert agrees(difference(dict(enumerate(first)), dict(enumerate(second, start=50)), paired=True), expected)


@given(samples)
def test_a_paired_difference_on_equal_seeds_is_the_paired_t_interval(values):
    second = {seed: seed * 0.31 for seed in reversed(range(len(values)))}
    expected = stats.ttest_rel(values, sorted(second.values()))
    assert agrees(difference(dict(enumerate(values)), second, paired=True), expected)


def test_a_seed_without_a_partner_counts_and_leaves_the_others_paired():
    plain = dict(enumerate([1.0, 4.1, 2.0, 3.2, 0.4, 2.6, 1.5, 3.0, 2.2]))
    projected = {seed: plain[seed] - 1 + 0.1 * (-1) ** seed for seed in range(8)}
    paired, unpaired = (difference(projected, plain, paired=paired) for paired in (True, False))
    assert paired.mean == pytest.approx(np.mean([*projected.values()]) - np.mean([*plain.values()]))
    assert paired.margin < 0.4 * unpaired.margin


def test_rounding_and_too_few_seeds_give_no_verdict():
    same = difference(dict.fromkeys(range(3), 0.1 + 0.2), dict.fromkeys(range(5), 0.3), paired=False)
    assert (same.margin, same.differs_from_zero) == (pytest.approx(0), False)
    assert not difference({0: 0.9, 1: 0.9}, {0: 0.1, 1: 0.1, 2: 0.1}, paired=False).differs_from_zero
    assert np.isnan(difference({0: 0.9}, {0: 0.1, 1: 0.2}, paired=False).margin)


@pytest.mark.parametrize(
    ("p_values", "surviving"),
    [([0.04, 0.01, 0.02], {0, 1, 2}), ([0.03, 0.01, 0.04], {1}), ([0.02, 0.02, 0.02], set()), ([0.04], {0})],
)
def test_the_correction_is_holms_over_the_differences_that_can_be_tested(p_values, surviving):
    found = {key: Estimate(stats.t.isf(p / 2, 4), 1, 4, 5) for key, p in enumerate(p_values)}
    assert survivors(found | {"absent": None, "two seeds": Estimate(1000, 1, 1, 2)}) == surviving


def simulated(counts, spreads, correlation, trials):
    """Rows of equal methods, whose runs on one seed have that correlation."""
    random = np.random.default_rng(counts)
    luck, own = random.normal(size=(trials, 1, max(counts))), random.normal(size=(trials, len(counts), max(counts)))
    values = np.array(spreads)[:, None] * (correlation**0.5 * luck + (1 - correlation) ** 0.5 * own)
    for trial in values.tolist():
        yield [dict(enumerate(row[:count])) for row, count in zip(trial, counts, strict=True)]


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("correlation", [0, 0.8])
@pytest.mark.parametrize(
    ("counts", "spreads"),
    [((3, 3), (1, 4)), ((5, 5), (1, 1)), ((3, 5), (1, 4)), ((3, 5), (4, 1)), ((2, 10), (2, 1)), ((5, 12), (3, 1))],
)
def test_differences_cover_with_unequal_spreads_unequal_counts_and_shared_luck(counts, spreads, correlation, paired):
    trials = simulated(counts, spreads, correlation, 4000)
    coverage = np.mean([abs((found := difference(*rows, paired=paired)).mean) <= found.margin for rows in trials])
    assert coverage >= 0.93
    if min(counts) >= 5 and (paired or not correlation):
        assert coverage <= 0.965


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("correlation", [0, 0.8])
@pytest.mark.parametrize(
    ("counts", "spreads"), [((5, 5), (1, 3)), ((5, 3), (1, 4)), ((5, 3, 8, 3, 5), (4, 1, 2, 3, 1))]
)
def test_equal_methods_seldom_have_a_winner_or_a_difference_that_survives(counts, spreads, correlation, paired):
    def verdicts(rows):
        found = {at: difference(row, rows[0], paired=paired) for at, row in enumerate(rows[1:])}
        return winner(rows, paired=paired) is not None, bool(survivors(found))

    any_winner, any_survivor = np.mean([verdicts(rows) for rows in simulated(counts, spreads, correlation, 2500)], 0)
    assert any_winner <= 0.055
    assert any_survivor <= 0.07


def test_a_clear_lead_wins():
    def leading(rows):
        return [*rows[:3], {seed: value + 6 for seed, value in rows[3].items()}]

    winners = [winner(leading(rows), paired=False) for rows in simulated((5, 3, 8, 5), (1, 0.5, 2, 1), 0.3, 200)]
    assert winners.count(3) >= 190
    assert set(winners) <= {3, None}


def test_a_winner_must_beat_every_rival_on_three_seeds_which_need_not_be_its_own():
    best, weak = {0: 0.9, 1: 0.91, 2: 0.92}, {0: 0.1, 1: 0.11, 2: 0.11}
    cases = [
        ([weak, best], 1),
        ([best, {3: 0.1, 4: 0.11, 5: 0.11}], 0),
        ([best], None),
        ([weak, best, {0: 0.95, 1: 0.2, 2: 0.1}], None),
        ([best, weak | {3: 1.0, 4: 1.0, 5: 1.0}], None),
        ([best, {0: 0.1, 1: 0.11}], None),
        ([best, best], None),
    ]
    assert [winner(rows, paired=False) for rows, _ in cases] == [expected for _, expected in cases]


def test_a_method_cannot_win_on_the_seeds_that_survived():
    runs = results("randomnas", [0.1, 0.12, 0.11, 0.1]) + results("gdas", [0.5, 0.51, 0.52])
    assert rank(in_memory(runs))[0].winner.label == "gdas"
    assert rank(in_memory([*runs, result("gdas", 3, status="failed")]))[0].winner is None


@pytest.mark.parametrize(("accuracy", "winners"), [(54.5, ["randomnas+ogl"]), (20, [])])
def test_a_frozen_network_does_not_win_for_forgetting_nothing(accuracy, winners):
    runs = [forget_result("randomnas", seed, 4 + seed / 10, 55) for seed in range(3)]
    runs += [forget_result("randomnas+ogl", seed, 0, accuracy) for seed in range(3)]
    frame = leaderboard_frame(ranking.view for ranking in rank(in_memory(runs)))
    assert list(frame["label"]) == ["randomnas+ogl", "randomnas"]
    assert list(frame[frame["winner"]]["label"]) == winners
