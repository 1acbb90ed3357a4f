import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy, rankdata
from torch import nn

from bench.measuring.fresh import FreshNetworks
from bench.measuring.rankers import log_ranks
from bench.spaces.space import Shape, Space
from bench.speed import plain_rankers as plain
from methods.contract import Batch
from methods.ranking import Block, RankerContext
from methods.registry import load_part
from tests.spaces.default import NB201
from tests.tiny import colour_workload

CELLS = [(3, 2, 4, 1, 3, 2), (2, 0, 3, 4, 0, 1), (1, 3, 0, 0, 2, 4)]


def ranker(name, networks=None, **settings):
    part, pixels = load_part(name).part, colour_workload().train
    context = RankerContext(None, lambda size: networks or FreshNetworks(NB201, pixels, 10, size, 0), None, None, None)
    return part(context, part.Settings(channels=3, cells=2, **settings), np.random.default_rng(0))


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(
    ("name", "settings"), [("synflow", {}), *((each, {"images": 6}) for each in ("naswot", "jacov", "zico"))]
)
def test_a_score_equals_its_plain_formula_on_the_authors_network(name, settings, cell):
    models, ours = pytest.importorskip("xautodl.models"), ranker(name, **settings)
    config = {"name": "infer.tiny", "C": 3, "N": 2, "arch_str": NB201.format(cell), "num_classes": 10}
    theirs = models.get_cell_based_tiny_net(config).double()
    for target, source in zip(theirs.parameters(), ours.networks.build(cell).parameters(), strict=True):
        target.data.copy_(source)

    def batch(*arguments):
        found = ours.networks.batch(*arguments)
        return found._replace(images=found.images.contiguous())

    assert float(ours.score(cell)) == pytest.approx(getattr(plain, name)(theirs, batch, **settings), rel=1e-6)


def test_meco_equals_its_plain_formula():
    ours = ranker("meco")
    assert ours.score(CELLS[0]) == pytest.approx(plain.meco(ours.networks.build(CELLS[0]), ours.networks.batch))


class Scaling(nn.Module):
    def __init__(self, *factors):
        super().__init__()
        self.factors = torch.tensor(factors, dtype=torch.float64).view(-1, 1, 1)

    def forward(self, x):
        return x * self.factors


class Diagonal:
    """Two blocks that scale the channels of white noise, whose spectra and gains are therefore known."""

    def build(self, path):
        return nn.Sequential(Scaling(2, 1), nn.Identity(), Scaling(0.25, 0.5))

    def blocks(self, network):
        return [Block(module, True) for module in network]

    def batch(self, count):
        return Batch(torch.zeros(count, 2, 32, 32, dtype=torch.float64), None, None)

    def flops(self, path):
        return 7


def test_aznas_has_the_closed_form_on_diagonal_blocks():
    even, uneven = entropy([1, 1]), entropy([4, 1])
    expected = 2 * even + uneven, uneven - even, 2 - 2 - 0.5, 7
    assert ranker("aznas", Diagonal()).score(()) == pytest.approx(expected, abs=0.01)
    assert ranker("trainability", Diagonal()).score(()) == pytest.approx(expected[2], abs=0.01)


@pytest.mark.parametrize(("name", "bound"), [("isometry", 0.02), ("trainability", 0.045)])
def test_a_random_score_is_its_plain_formula_on_the_authors_network_in_the_mean_over_draws(name, bound):
    models, ours = pytest.importorskip("xautodl.models"), ranker(name, images=8)
    config = {"name": "infer.tiny", "C": 3, "N": 2, "arch_str": NB201.format(CELLS[0]), "num_classes": 10}
    torch.manual_seed(0)
    network = models.get_cell_based_tiny_net(config).double()
    theirs = [getattr(plain, name)(network, ours.networks.batch, 8) for _ in range(40)]
    found = [ours.score(CELLS[0]) for _ in range(40)]
    # Single draws have standard deviations of 0.03 and 0.07.
    assert np.mean(found) == pytest.approx(np.mean(theirs), abs=bound)


class Squaring(nn.Module):
    def forward(self, x):
        return x**2


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        ([Scaling(3, 0.5), nn.Identity()], 0),
        ([nn.AvgPool2d(2)], 0),
        # For normal x, the mean of (2x)² is 4, and that of x⁴ is 3.
        ([Squaring(), nn.Identity(), Scaling(2, 2)], -np.log(4 / 3) / 4),
    ],
)
def test_isometry_has_the_closed_form_on_simple_blocks(blocks, expected):
    networks = Diagonal()
    networks.build = lambda path: nn.Sequential(*blocks)
    assert ranker("isometry", networks).score(()) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", ["jacov", "aznas", "trainability", "isometry"])
def test_a_cell_that_passes_nothing_has_no_finite_score(name):
    assert not np.isfinite(np.array(ranker(name, images=4).score((0,) * 6), dtype=float)).any()


@given(st.tuples(*[st.integers(0, 4)] * 6))
def test_a_canonical_cell_has_the_same_live_size_and_the_closed_form_of_flops_is_the_measured_one(cell):
    shape, simplest = Shape(2, 2, 5, 1, 8, 12), NB201.canonical(cell)
    assert (NB201.size(simplest, shape), NB201.canonical(simplest)) == (NB201.size(NB201.live(cell), shape), simplest)
    # The counter would take a pool for the convolution as which it runs.
    without_pools = tuple(each % 4 for each in cell)
    assert NB201.flops(cell, shape) == Space.flops(NB201, without_pools, shape)


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([-np.inf, 0.0, 1.0])), min_size=2, max_size=20))
def test_rankers_combine_by_scipys_ranks_and_others_are_placed_among_them(rows):
    among = np.array(rows, dtype=float)
    together = log_ranks(among, among)
    assert together == pytest.approx(np.log(rankdata(among, axis=0) / len(among)).sum(1))
    assert (log_ranks(among + np.array([0.5, 0]), among) > together).all()


@pytest.mark.parametrize("factor", [1e-20, 3, 1e20])
def test_synflow_has_the_closed_form_on_a_chain_within_and_beyond_the_range_of_float32(factor):
    networks, chain = Diagonal(), nn.Sequential(*(nn.Conv2d(1, 1, 1, bias=False) for _ in range(3)))
    for layer in chain:
        nn.init.constant_(layer.weight, -factor)
    networks.build, networks.batch = lambda path: chain, lambda count: Batch(torch.zeros(1, 1, 2, 2), None, None)
    assert ranker("synflow", networks).score(()) == pytest.approx(3 * 4 * factor**3, rel=1e-6, abs=0)
