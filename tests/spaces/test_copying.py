import gc
import weakref

import torch
from torch import nn

from bench.spaces.copying import copy_network


def unchanged(module):
    return module


def test_a_copy_keeps_ties_and_hooks_and_shares_nothing():
    def doubled(layer, inputs):
        return 2 * inputs[0]

    def unwanted(layer, inputs):
        raise AssertionError

    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    first.register_forward_pre_hook(doubled)
    second.register_forward_pre_hook(unwanted)
    copied = copy_network(nn.Sequential(first, second, first), unchanged, without=unwanted)

    x = torch.ones(3)
    assert torch.equal(copied(x), first(second.forward(first(x))))
    assert copied[0] is copied[2] and copied[0].weight is copied[1].weight is not first.weight
    copied[0].register_forward_hook(unwanted)
    assert not first._forward_hooks


def test_a_copy_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        reference = weakref.ref(copy_network(nn.Sequential(nn.Linear(2, 2)), unchanged, without=print)[0])
        assert reference() is None
    finally:
        gc.enable()
