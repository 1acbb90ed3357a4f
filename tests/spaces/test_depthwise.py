from unittest.mock import Mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.spaces.depthwise import Depthwise

sides, one_or_two = st.sampled_from([1, 2, 3, 4, 6, 8]), st.sampled_from([1, 2])


@settings(max_examples=150)
@given(sides, sides, st.sampled_from([3, 5]), one_or_two, one_or_two)
def test_it_has_pytorchs_outputs_and_gradients(height, width, size, stride, dilation):
    layer = Depthwise(3, size, stride, dilation).double()
    x = torch.randn(2, 3, height, width, dtype=torch.float64, requires_grad=True)
    outputs = layer(x), torch.conv2d(x, layer.weight, None, stride, dilation * (size // 2), dilation, 3)
    torch.testing.assert_close(*[(y, torch.autograd.grad(y.sin().sum(), [x, layer.weight])) for y in outputs])


def test_the_weights_gradient_is_computed_only_when_it_is_asked_for(monkeypatch):
    monkeypatch.setattr("bench.spaces.depthwise.conv2d_weight", Mock(side_effect=RuntimeError("computed")))
    layer, x = Depthwise(4, 5), torch.randn(2, 4, 8, 8, requires_grad=True)
    torch.autograd.grad(layer(x).sum(), x)
    with pytest.raises(RuntimeError, match="computed"):
        layer(x).sum().backward()


def test_it_has_second_derivatives():
    layer, x = Depthwise(2, 5).double(), torch.randn(1, 2, 3, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x, weight: layer(x), (x, layer.weight), fast_mode=True)


def test_it_follows_autocast():
    layer, x = Depthwise(4, 5, 1, 2), torch.randn(2, 4, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = layer(x)
    assert rounded.dtype == torch.bfloat16
    slopes = [torch.autograd.grad(y.float().square().sum(), layer.weight)[0] for y in (rounded, layer(x))]
    assert (slopes[0] - slopes[1]).norm() < 0.02 * slopes[1].norm()
