import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ogl

generators = st.integers(0, 2**32).map(np.random.default_rng)
lengths = st.integers(1, 30)


def project(vector, columns):
    return ogl.project(torch.tensor(vector), torch.tensor(columns)).numpy()


@given(generators, lengths, st.integers(0, 40))
def test_projection_is_idempotent_and_leaves_an_orthogonal_rest(rng, length, count):
    vector, columns = rng.normal(size=length), rng.normal(size=(length, count))
    inside = project(vector, columns)
    assert_allclose(project(inside, columns), inside, atol=1e-12)
    assert_allclose(columns.T @ (vector - inside), 0, atol=1e-11)
    assert inside @ (vector - inside) == pytest.approx(0, abs=1e-11)


@given(generators, lengths, st.integers(1, 20))
def test_projection_equals_the_closed_form_on_full_rank(rng, count, surplus):
    vector, G = rng.normal(size=count + surplus), rng.normal(size=(count + surplus, count))
    assert_allclose(project(vector, G), G @ np.linalg.inv(G.T @ G) @ G.T @ vector, atol=1e-9)


@given(generators, lengths, st.integers(1, 8), st.integers(0, 40), st.integers(0, 3))
def test_dependent_zero_and_badly_scaled_columns_change_nothing(rng, length, rank, dependent, zero):
    vector, independent = rng.normal(size=length), rng.normal(size=(length, rank))
    columns = np.hstack([independent, independent @ rng.normal(size=(rank, dependent)), np.zeros((length, zero))])
    columns = rng.permutation(columns, axis=1) * 10 ** rng.uniform(-9, 9, columns.shape[1])
    frame = scipy.linalg.orth(independent)
    assert_allclose(project(vector, columns), frame @ frame.T @ vector, atol=1e-10)


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float64, 1e300), (torch.float32, 1e30), (torch.float16, 1e4)])
def test_columns_whose_squares_leave_the_float_range_still_count(dtype, scale):
    columns = torch.tensor([[scale, 0], [0, 1 / scale], [0, 0]], dtype=dtype)
    torch.testing.assert_close(ogl.project(torch.ones(3, dtype=dtype), columns), torch.tensor([1, 1, 0], dtype=dtype))


def test_nearly_parallel_columns_span_a_plane():
    assert_allclose(project(np.ones(3), np.array([[1, 1], [0, 1e-10], [0, 0]])), [1, 1, 0], atol=1e-9)


@pytest.mark.parametrize("count", [0, 3])
def test_an_empty_span_holds_nothing(count):
    assert not project(np.ones(4), np.zeros((4, count))).any()


def test_integers_give_floats():
    assert ogl.project(torch.tensor([1, 0]), torch.tensor([[1], [1]])).tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (torch.ones(2, 3), "h x n"),
        (torch.ones(3), "h x n"),
        (torch.full((3, 1), torch.nan), "NaN"),
        (torch.ones(3, 1, dtype=torch.complex64), "complex"),
    ],
)
def test_bad_columns_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        ogl.project(torch.ones(3), columns)
