"""What holds for the supernet of every space."""

import numpy as np
import pytest
import torch
from torch import nn

from bench.measuring.scoring import Scorer
from bench.spaces.modular import take_statistics
from bench.spaces.registry import BUILT_IN, load_space
from bench.spaces.space import Shape
from bench.spaces.supernet import Evaluator
from tests.tiny import colour_workload

SHAPE = Shape(channels=2, height=8, width=8)
BATCH, OTHER = colour_workload().valid.fixed_batches(96, 48)


@pytest.fixture(params=BUILT_IN)
def supernet(request):
    return load_space(request.param).supernet(SHAPE, 1).double()


def some_paths(supernet, count=12):
    rng = np.random.default_rng(0)
    return [(0,) * len(supernet.space.choices), *(supernet.rules.sample(rng) for _ in range(count))]


@pytest.mark.parametrize("supernet", ["nb201", "macro"], indirect=True)
def test_a_path_computes_what_its_stand_alone_network_does(supernet):
    """The DARTS space is searched with other BN layers than it is retrained with."""
    for path in some_paths(supernet):
        alone = supernet.space.network(path, SHAPE).double()
        for target, source in zip(alone.parameters(), supernet.extract(path).parameters(), strict=True):
            target.data.copy_(source)
        torch.testing.assert_close(alone(BATCH.images), supernet(BATCH.images, path), rtol=0, atol=1e-10)
        assert sum(map(torch.numel, alone.parameters())) == supernet.rules.size(path)


def test_one_hot_gates_equal_the_path_and_only_its_operations_get_gradients(supernet):
    path = some_paths(supernet)[-1]
    gates = nn.functional.one_hot(torch.tensor(path), max(supernet.space.choices)).double()
    logits = supernet(BATCH.images, path)
    for chosen in (None, path):
        torch.testing.assert_close(supernet(BATCH.images, gates, chosen), logits)
    logits.square().sum().backward()
    trained = {choice for choice, weights in supernet.operations.items() if weights[0].grad is not None}
    assert trained == set(enumerate(supernet.space.live(path))) & supernet.operations.keys()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_macro_scores_a_block_exactly_as_each_path_alone(dtype):
    supernet = load_space("macro").supernet(SHAPE, 1)
    batches = [each.images.to(dtype) for each in (BATCH, OTHER)]
    block = sorted(some_paths(supernet))
    block += [block[-1], (*block[-1][:-1], (block[-1][-1] + 1) % 3), block[0]]
    shared = supernet.evaluator(batches, None, stacked=False, compiled=False)
    alone = Evaluator(supernet, batches, None)
    torch.testing.assert_close(shared(block, lambda: None), alone(block, lambda: None), rtol=0, atol=0)


@pytest.mark.parametrize("is_hooked", [False, True])
def test_recalibrated_scores_are_those_of_running_statistics(supernet, is_hooked):
    if is_hooked:
        supernet.register_forward_hook(lambda *_: None)
    path, many = some_paths(supernet)[-1], OTHER.images.repeat(20, 1, 1, 1)
    (found,) = Scorer(supernet, [BATCH], many).each([path])
    take_statistics(alone := supernet.extract(path), [many], alone)
    assert found.loss == pytest.approx(nn.functional.cross_entropy(alone(BATCH.images), BATCH.labels).item(), rel=2e-3)
    assert (supernet.training, supernet.passes["forward_passes"]) == (True, 0)


def test_patches_are_what_each_convolution_multiplies(supernet):
    seen = []
    with supernet.watched(lambda *told: seen.append(told)):
        supernet(BATCH.images, supernet.space.sequence()[1])
    assert len(seen) > 10
    dilations = {each.weight: each.dilation[0] for each in supernet.modules() if isinstance(each, nn.Conv2d)}
    for weight, x, stride in seen:
        groups = x.shape[1] // weight.shape[1]
        dilation = dilations.get(weight, 1)
        expected = torch.conv2d(x[:1], weight, None, stride, dilation * (weight.shape[-1] // 2), dilation, groups)
        product = weight.reshape(groups, -1, weight[0].numel()) @ supernet.patches(weight, x[:1], stride)
        torch.testing.assert_close(product.reshape(expected.shape), expected)


def test_the_seed_alone_decides_the_weights(supernet):
    before = torch.get_rng_state()
    built = [supernet, *(supernet.space.supernet(SHAPE, seed).double() for seed in (1, 2))]
    first, same, other = (torch.cat([weight.flatten() for weight in each.parameters()]) for each in built)
    assert torch.equal(first, same) and not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())
