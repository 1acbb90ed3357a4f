import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ogl import GradientSpace, Settings

seeds = st.integers(0, 2**32)


def recorded(stream, *, by_task=False, seed=0, **settings):
    stream = torch.as_tensor(stream)
    space = GradientSpace(stream.shape[1:], Settings(**settings), by_task=by_task, seed=seed, dtype=stream.dtype)
    for gradient in stream:
        space.record(gradient)
    space.refresh()
    return space


def projector(space):
    rows = space.basis.dense().numpy()
    return rows.T @ rows


def batch_projector(vectors, rank):
    rows = np.linalg.svd(vectors, full_matrices=False).Vh[:rank]
    return rows.T @ rows


@given(
    seed=seeds,
    shape=st.sampled_from([(7,), (60,), (3, 7), (3, 60), (9, 60)]),
    rank=st.integers(1, 4),
    decay=st.sampled_from([1.0, 0.8]),
    center=st.booleans(),
    refresh=st.sampled_from([1, 4, 50]),
    by_task=st.booleans(),
)
def test_streaming_pca_equals_the_batch_svd_on_a_low_rank_stream(seed, shape, rank, decay, center, refresh, by_task):
    rng = np.random.default_rng(seed)
    stream = (1 + rng.normal(size=(40, *shape[:-1], rank + 2))) @ rng.normal(size=(rank + 2, shape[-1]))
    space = recorded(stream, rank=rank, decay=decay, center=center, refresh=refresh, by_task=by_task)

    vectors = stream.reshape(-1, shape[-1])
    weights = np.repeat(decay ** np.arange(40)[::-1], len(vectors) // 40)
    if center:
        vectors = vectors - np.average(vectors, axis=0, weights=weights)
    assert_allclose(projector(space), batch_projector(vectors * np.sqrt(weights)[:, None], rank), atol=1e-8)


def test_a_sketch_that_has_to_grow_loses_nothing():
    stream = np.random.default_rng(0).normal(size=(70, 200))
    assert_allclose(projector(recorded(stream, rank=0.25)), batch_projector(stream, 50), atol=1e-8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(5000,), (4, 12)])
def test_rounding_noise_is_no_direction(dtype, shape):
    rng = np.random.default_rng(0)
    stream = torch.tensor(rng.normal(size=(300, *shape[:-1], 3)) @ rng.normal(size=(3, shape[-1])), dtype=dtype)
    assert recorded(stream, rank=8).basis.rank == 3


@pytest.mark.parametrize(
    "settings", [{"rank": 1}, {"rank": 8}, {"rank": 8, "refresh": 8}, {"rank": 4, "by_task": True}]
)
@pytest.mark.parametrize("by_filter", [False, True])
def test_the_basis_holds_95_percent_of_the_best_energy_of_real_gradients(real_gradients, settings, by_filter):
    for gradients in real_gradients:
        stream = gradients.flatten(2 if by_filter else 1)
        vectors = stream.flatten(0, -2).double().numpy()
        held = np.square(vectors @ recorded(stream, **settings).basis.dense().numpy().T).sum()
        assert held >= 0.95 * np.square(scipy.linalg.svdvals(vectors)[: settings["rank"]]).sum()


def test_the_basis_is_orthonormal_and_no_larger_after_25_000_updates():
    generator = torch.Generator().manual_seed(0)
    stream = torch.randn(25_000, 24, generator=generator) * torch.logspace(0, -3, 24)
    stream = stream @ torch.linalg.qr(torch.randn(24, 24, generator=generator)).Q
    space = recorded(stream, rank=4)
    rows = space.basis.dense()
    assert_allclose(rows @ rows.T, np.eye(4), atol=2.5e-6)
    assert_allclose(projector(space), batch_projector(stream.double().numpy(), 4), atol=1e-2)
    assert space.nbytes() < 1.1 * recorded(stream[:20], rank=4).nbytes()


def test_memory_is_a_small_multiple_of_length_times_rank():
    stream = torch.randn(100, 2000, generator=torch.Generator().manual_seed(0))
    assert recorded(stream, rank=8).nbytes() < 2 * 8 * stream[0].nbytes


@pytest.mark.parametrize(("energy", "rank"), [(0.4, 1), (0.6, 2), (0.8, 3), (0.99, 3)])
def test_energy_keeps_the_fewest_vectors_up_to_the_rank(energy, rank):
    # A quarter of all energy lies in 40 weak directions, most of which the sketch has dropped by the end.
    energies = np.array([45.0, 20, 10] + [25 / 40] * 40)
    assert recorded(np.diag(np.sqrt(energies)), rank=3, energy=energy).basis.rank == rank


@given(seeds, st.integers(1, 6), st.integers(1, 20))
def test_the_recent_basis_spans_the_latest_gradients_whatever_their_scale(seed, rank, count):
    rng = np.random.default_rng(seed)
    stream = rng.normal(size=(count, 12))
    space = recorded(stream * 10 ** rng.uniform(-9, 9, (count, 1)), rank=rank, basis="recent")
    assert_allclose(projector(space), batch_projector(stream[-rank:], rank), atol=1e-9)


def test_the_recent_basis_passes_over_filters_without_a_gradient():
    space = recorded(np.diag([1.0, 1, 1, 0])[None], rank=2, basis="recent")
    assert_allclose(projector(space), np.diag([0, 1, 1, 0]), atol=1e-12)


@pytest.mark.parametrize(("count", "energy"), [(3, None), (30, None), (30, 0.2)])
def test_the_random_basis_has_the_rank_of_pca_and_ignores_the_directions(count, energy):
    stream = np.random.default_rng(0).normal(size=(count, 40))
    global_state = torch.get_rng_state()
    control = recorded(stream, basis="random", energy=energy)
    rows = control.basis.dense()

    assert torch.equal(global_state, torch.get_rng_state())
    assert_allclose(rows @ rows.T, np.eye(recorded(stream, energy=energy).basis.rank), atol=1e-12)
    assert torch.equal(rows, recorded(stream[:, ::-1].copy(), basis="random", energy=energy).basis.dense())
    assert not torch.allclose(rows, recorded(stream, basis="random", energy=energy, seed=1).basis.dense())


def test_recording_the_projected_gradient_leaves_out_what_is_already_protected():
    stream = np.array([[2.0, 0, 0], [5, 1, 0]])
    assert_allclose(projector(recorded(stream, rank=1)), batch_projector(stream, 1), atol=1e-12)
    assert_allclose(projector(recorded(stream, rank=1, record="projected")), np.diag([1, 0, 0]), atol=1e-12)


def test_the_rounding_left_by_projecting_a_repeated_gradient_is_not_recorded():
    stream = np.tile(np.random.default_rng(0).normal(size=20), (4, 1))
    assert recorded(stream, record="projected", basis="recent").basis.rank == 1


def test_the_basis_waits_for_its_refresh():
    space, ranks = GradientSpace((30,), Settings(refresh=3)), []
    for gradient in torch.eye(30)[:7]:
        space.record(gradient)
        ranks.append(space.basis.rank)
    assert ranks == [0, 0, 3, 3, 3, 6, 6]


@pytest.mark.parametrize("bad", [0.0, 1e-30, 1e19, torch.inf, torch.nan])
@pytest.mark.parametrize("settings", [{}, {"basis": "recent"}, {"center": True, "decay": 0.5}])
def test_a_gradient_that_is_zero_or_not_finite_leaves_no_trace(bad, settings):
    stream = torch.randn(12, 30, generator=torch.Generator().manual_seed(0))
    spoiled = torch.cat([stream[:6], torch.full((1, 30), bad), stream[6:]])
    assert torch.equal(recorded(spoiled, **settings).basis.dense(), recorded(stream, **settings).basis.dense())


def test_a_gradient_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="reshape"):
        GradientSpace((6,), Settings()).record(torch.ones(2, 3))
