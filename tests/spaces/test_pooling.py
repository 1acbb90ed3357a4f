import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.spaces.pooling import mean_pool


@given(st.integers(1, 7), st.integers(1, 7), st.sampled_from([1, 2]), st.booleans())
def test_each_form_has_pytorchs_outputs_and_gradients(height, width, stride, is_compiling):
    x = torch.randn(2, 3, height, width, requires_grad=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.compiler, "is_compiling", lambda: is_compiling)
        found = mean_pool(x, stride)
    expected = torch.nn.functional.avg_pool2d(x, 3, stride, 1, count_include_pad=False)
    torch.testing.assert_close(*[(y, torch.autograd.grad(y.sin().sum(), x)) for y in (found, expected)])
