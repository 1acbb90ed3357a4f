import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.spaces.pointwise import pointwise

sizes, layouts = st.integers(1, 5), st.sampled_from([torch.channels_last, torch.contiguous_format])


@given(sizes, sizes, sizes, st.sampled_from([3, 16]), st.sampled_from([1, 2]), layouts)
def test_it_has_pytorchs_outputs_and_gradients(count, height, width, channels, stride, layout):
    layer = pointwise(channels, 4, stride).double()
    x = torch.randn(count, channels, height, width, dtype=torch.float64).to(memory_format=layout).requires_grad_()
    outputs = layer(x), torch.conv2d(x, layer.weight, None, stride)
    assert outputs[0].is_contiguous(memory_format=layout)
    torch.testing.assert_close(*[(y, torch.autograd.grad(y.sin().sum(), [x, layer.weight])) for y in outputs])
