import os
import subprocess
import sys

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from bench.spaces.strided import subsample_first

NARROW_MACRO = """
import torch
from bench.spaces.registry import load_space
from bench.spaces.space import Shape

for channels in (2, 4, 7):
    supernet = load_space("macro").supernet(Shape(channels, 1, 10, 3, 16, 16), 0)
    for _ in range(5):
        supernet(torch.randn(64, 3, 16, 16), (0,) * 8).square().sum().backward()
"""


@given(st.tuples(st.integers(1, 3), st.integers(1, 3)), st.integers(1, 6), st.integers(0, 1), st.sampled_from([1, 2]))
def test_a_layer_keeps_its_outputs_and_gradients(stride, side, padding, groups):
    layer = nn.Conv2d(4, 6, 1, stride, padding, groups=groups).double()
    x = torch.randn(2, 4, side, 5, dtype=torch.float64, requires_grad=True)
    before = layer(x)
    subsample_first(layer)
    inputs = [x, *layer.parameters()]
    torch.testing.assert_close(*[(y, torch.autograd.grad(y.sin().sum(), inputs)) for y in (before, layer(x))])


def test_a_narrow_supernet_trains_with_the_kernels_of_avx2():
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    child = subprocess.run([sys.executable, "-c", NARROW_MACRO], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
