import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import kendalltau, rankdata
from sklearn.kernel_ridge import KernelRidge

from bench.measuring.smoothing import LIKENESS, PENALTY, smoothed
from bench.spaces.nb201.architecture import ALL, live
from tests.spaces.default import NB201


def kernel(first, second):
    return LIKENESS ** (6 * cdist(*([live(ALL[at]) for at in each] for each in (first, second)), "hamming"))


@given(st.integers(0, 2**16), st.integers(1, 200))
@settings(max_examples=15)
def test_it_is_scikit_learns_kernel_ridge_regression_of_the_mean_rank(seed, count):
    rng = np.random.default_rng(seed)
    scored, others = rng.integers(len(ALL), size=(2, count))
    scores = rng.integers(20, size=(2, count))
    ranks = (rankdata(scores, axis=1).mean(0) - 0.5) / count
    model = KernelRidge(PENALTY, kernel="precomputed").fit(kernel(scored, scored), ranks - 0.5)
    found = smoothed(NB201, [ALL[at] for at in scored], *scores)
    assert found[others] == pytest.approx(0.5 + model.predict(kernel(others, scored)), abs=1e-9)


def test_it_finds_an_additive_merit_under_noise_in_the_whole_space():
    rng = np.random.default_rng(0)
    merit = rng.normal(size=(6, 5))[np.arange(6), np.array(list(map(live, ALL)))].sum(1)
    noisy = merit + rng.normal(0, merit.std(), len(ALL))
    assert kendalltau(noisy, merit).statistic < 0.6 < 0.9 < kendalltau(smoothed(NB201, ALL, noisy), merit).statistic
