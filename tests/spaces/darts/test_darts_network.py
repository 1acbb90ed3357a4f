import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import bench
from bench.spaces.darts.genotype import OPERATIONS, pairs, states_of
from bench.spaces.drop_path import DropPath
from bench.spaces.registry import load_space
from bench.spaces.space import Shape
from bench.spaces.standalone import Standalone

oracle = pytest.importorskip("xautodl.nas_infer_model.DXYs", reason="needs xautodl")
DARTS = load_space("darts")
RULES = DARTS.rules(DARTS.shape)


def theirs(path, channels, cells, auxiliary):
    normal, reduce = (
        [[(OPERATIONS[operation], source) for operation, source in pairs(path, [state])] for state in states_of(cell)]
        for cell in (0, 1)
    )
    genotype = oracle.Networks["DARTS"]._replace(normal=normal, reduce=reduce)
    return oracle.CifarNet(channels, cells, 3, auxiliary, genotype, 10)


def count(module):
    return sum(map(torch.numel, module.parameters()))


@pytest.mark.parametrize("seed", range(50))
def test_logits_and_gradients_are_xautodls(seed):
    """Only the auxiliary head needs CIFAR's size of image, and every fifth genotype takes it."""
    path, side = RULES.sample(np.random.default_rng(seed)), 8 if seed % 5 else 32
    shape, auxiliary = Shape(2, 1 + (seed == 1), height=side, width=side), side == 32
    ours = Standalone(DARTS, shape, seed, architecture=path, auxiliary=auxiliary).double()
    plain = theirs(path, 2, shape.cells, auxiliary).double()
    in_order = sorted(plain.named_parameters(), key=lambda each: each[0].startswith("auxiliary"))
    weights = [weight for _, weight in in_order]
    torch.manual_seed(seed)
    for own, other in zip(ours.parameters(), weights, strict=True):
        other.data.copy_(own.data.add_(0.1 * torch.randn_like(own)))
    images = torch.randn(3, 3, side, side, dtype=torch.float64)
    found, expected = ours(images, path), plain(images)[1]
    if auxiliary:
        found, expected = torch.stack([found, ours.auxiliary_logits]), torch.stack(expected)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-9)
    slopes = torch.autograd.grad(found.sin().sum(), [*ours.parameters()])
    torch.testing.assert_close(slopes, torch.autograd.grad(expected.sin().sum(), weights), rtol=1e-7, atol=1e-8)
    torch.testing.assert_close(ours.eval()(images, path), plain.eval()(images)[1], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("DARTS_V1", (3_169_414, 3_645_840, 232_890)),
        ("DARTS_V2", (3_349_342, 3_825_768, 246_106)),
        ("GDAS_V1", (3_368_782, 3_845_208, 330_330)),
    ],
)
def test_published_genotypes_have_their_sizes(name, sizes):
    path = DARTS.read(oracle.Networks[name])
    with torch.device("meta"):
        with_head = Standalone(DARTS, DARTS.shape, 0, architecture=path, auxiliary=True)
        small = bench.network(oracle.Networks[name], "darts", channels=16, cells=2)
    assert (DARTS.size(path, DARTS.shape), count(with_head), count(small)) == sizes


def test_the_search_supernet_has_its_size():
    assert count(DARTS.supernet(Shape(16, 2))) == 1_930_618


@settings(max_examples=5)
@given(st.integers(0, 2**32))
def test_the_closed_forms_equal_what_is_measured_on_xautodls_network(seed):
    path, shape = RULES.sample(np.random.default_rng(seed)), Shape(3, 1, height=8, width=12)
    network = theirs(path, 3, 1, False).eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 8, 12))
    assert (DARTS.size(path, shape), 2 * DARTS.flops(path, shape)) == (count(network), counter.get_total_flops())


def test_a_path_runs_only_its_own_edges_and_a_state_may_have_none():
    shape, path, seen = Shape(2, 1, height=8, width=8), DARTS.sequence()[0], set()
    supernet, images = DARTS.supernet(shape).double(), torch.randn(4, 3, 8, 8, dtype=torch.float64)
    with supernet.watched(lambda weight, *_: seen.add(weight)):
        supernet(images, path)
    assert {choice for choice, weights in supernet.operations.items() if weights[0] in seen} == {
        (edge, operation) for edge, operation in enumerate(path) if operation
    }
    bare = (0, 0, *path[2:14], 0, 0, *path[16:])
    gates = torch.nn.functional.one_hot(torch.tensor(bare), 8).double().requires_grad_()
    torch.testing.assert_close(sampled := supernet(images, gates, bare), supernet(images, bare))
    assert torch.autograd.grad(sampled.square().sum(), gates)[0][2:14].any(1).all()


def test_drop_path_is_xautodls_and_spares_identities():
    path = DARTS.read(oracle.Networks["DARTS_V2"])
    ours, plain = DARTS.network(path, Shape(2, 1)).double(), theirs(path, 2, 1, False).double()
    for own, other in zip(ours.parameters(), plain.parameters(), strict=True):
        other.data.copy_(own)
    plain.update_drop_path(0.3)
    for module in ours.modules():
        if isinstance(module, DropPath):
            module.chance = 0.3
    images = torch.randn(6, 3, 8, 8, dtype=torch.float64)
    torch.manual_seed(0)
    found = ours(images)
    torch.manual_seed(0)
    torch.testing.assert_close(found, plain(images)[1])
    assert not torch.allclose(found, ours(images))


def test_gradients_reach_bn_and_relu_in_the_layout_that_has_quick_kernels():
    layouts = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, call, types, arguments=(), named=None):
            if call.overloadpacket in (torch.ops.aten.native_batch_norm_backward, torch.ops.aten.threshold_backward):
                layouts.append(arguments[0].is_contiguous(memory_format=torch.channels_last))
            return call(*arguments, **named or {})

    supernet = DARTS.supernet(Shape(8, 1, height=8, width=8))
    images = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
    loss = supernet(images, DARTS.sequence()[1]).sum()
    with Spy():
        loss.backward()
    assert set(layouts) == {True}


def test_in_training_the_edges_that_leave_a_state_share_its_relu_and_in_a_rankers_network_they_do_not():
    path = DARTS.read(oracle.Networks["DARTS_V2"])
    trained, images = Standalone(DARTS, Shape(2, 1), 0, architecture=path), torch.randn(2, 3, 8, 8)

    def distinct_outputs(cell, run):
        outputs = []
        for edge in (each for state in cell.states for each in state):
            for layer in [each for each in edge.modules() if isinstance(each, torch.nn.ReLU)][:1]:
                layer.register_forward_hook(lambda layer, inputs, output: outputs.append(output))
        run(images)
        return len(outputs), len(set(outputs))

    # Its normal cell has six convolutions, which read three states.
    alone = trained.extract(path)
    assert distinct_outputs(trained.network.cell0, lambda x: trained(x, path)) == (6, 3)
    assert distinct_outputs(alone.cell0, alone) == (6, 6)
