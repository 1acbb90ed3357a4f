import subprocess
import sys

import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.training.sgd import LeanSGD


@given(st.sampled_from([(0, False), (0.9, False), (0.9, True)]), st.lists(st.booleans(), min_size=12, max_size=12))
def test_it_steps_as_the_stock_optimizer_does_whichever_weights_have_a_gradient(rule, are_used):
    def trained(kind):
        generator, used = torch.Generator().manual_seed(0), iter(are_used)
        weights = [torch.randn(3, 2, dtype=torch.float64, generator=generator).requires_grad_() for _ in range(3)]
        groups = [{"params": weights[:2]}, {"params": weights[2:], "lr": 0.3}]
        optimizer = kind(groups, 0.1, rule[0], weight_decay=0.01, nesterov=rule[1])
        for _ in range(4):
            for weight in weights:
                weight.grad = weight.detach().sin() if next(used) else None
            assert optimizer.step(lambda: 7) == 7
        return weights

    torch.testing.assert_close(trained(LeanSGD), trained(torch.optim.SGD), rtol=0, atol=1e-14)


def test_steps_with_ogl_and_a_resume_do_not_load_the_compiler():
    code = """
import sys, torch, ogl
from bench.training.sgd import LeanSGD
from methods.optimizers import LeanAdam
weight = torch.ones(3, 3, requires_grad=True)
for optimizer in ogl.OGL(LeanSGD([weight], 0.1, 0.9, fused=True), operations=[[weight]]), LeanAdam([weight]):
    optimizer.zero_grad()
    weight.square().sum().backward()
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
assert "torch._dynamo" not in sys.modules
"""
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
