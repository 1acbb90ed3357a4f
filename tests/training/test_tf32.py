"""`darts2`'s finite difference under an emulation of TF32, which obeys PyTorch's switches as a card does."""

from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from bench.spaces.nb201 import replay
from bench.training.settings import EAGER, GpuSettings
from tests.tiny import colour_workload, trainer_for

aten, backends = torch.ops.aten, torch.backends
SWITCHES = {
    "conv": backends.cudnn.conv,
    "matmul": backends.cuda.matmul,
    "cpu conv": backends.mkldnn.conv,
    "cpu matmul": backends.mkldnn.matmul,
}
FACTORS = {
    aten.convolution: ("conv", (0, 1)),
    aten.convolution_backward: ("conv", (0, 1, 2)),
    aten.mm: ("matmul", (0, 1)),
    aten.addmm: ("matmul", (1, 2)),
}


def switches():
    return {name: switch.fp32_precision for name, switch in SWITCHES.items()}


class TF32(TorchDispatchMode):
    fixed = None
    """Switches that count in place of the present ones."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kind, factors = FACTORS.get(op.overloadpacket, (None, ()))
        if kind and (self.fixed or switches())[kind] == "tf32":
            args = [self.rounded(each) if at in factors else each for at, each in enumerate(args)]
        return op(*args, **(kwargs or {}))

    @staticmethod
    def rounded(x):
        """To 10 of the mantissa's 23 bits."""
        return ((x.view(torch.int32) + 2**12) & -(2**13)).view(x.dtype) if x.dtype == torch.float32 else x

    def under(self, fixed, work, *arguments):
        outer, self.fixed = self.fixed, self.fixed or fixed
        try:
            return work(*arguments)
        finally:
            self.fixed = outer

    def capture(self, works, device):
        """A graph replays the kernels that were chosen at its capture."""
        chosen = switches()
        return [partial(self.under, chosen, work) for work in works]


@pytest.fixture
def users_switches(request):
    before = switches()
    for name, value in request.param.items():
        SWITCHES[name].fp32_precision = value
    yield switches()
    for name in request.param:
        SWITCHES[name].fp32_precision = before[name]


@pytest.mark.parametrize("users_switches", [{}, {"conv": "ieee", "matmul": "tf32"}], indirect=True, ids=str)
@pytest.mark.parametrize("gpu", [EAGER, GpuSettings(fast=True, compile=False)], ids=["plain", "fast"])
def test_the_finite_difference_is_that_of_true_float32(gpu, users_switches, monkeypatch):
    card, workload = TF32(), colour_workload(dtype=torch.float32)
    monkeypatch.setattr(replay, "capture", card.capture)
    trainer = trainer_for("darts2", workload, gpu=gpu)
    sampler, gradients = trainer.method.sampler, []
    logit_gradient = sampler.logit_gradient

    def three_ways(batch):
        exact = card.under(dict.fromkeys(SWITCHES, "ieee"), logit_gradient, batch)
        rounded = card.under(users_switches, logit_gradient, batch)
        gradients.append(torch.stack([logit_gradient(batch), exact, rounded]))
        return gradients[-1][0]

    monkeypatch.setattr(sampler, "logit_gradient", three_ways)
    with card:
        trainer.step()
    ahead, behind = gradients
    found, exact, rounded = ahead - behind
    assert (found - exact).norm() < 1e-5 * exact.norm() < (rounded - exact).norm()
    assert switches() == users_switches and not trainer.notices()


@pytest.mark.parametrize(
    "users_switches", [{"matmul": "tf32", "cpu conv": "bf16", "cpu matmul": "bf16"}], indirect=True, ids=["all"]
)
def test_every_switch_is_off_for_the_difference_and_restored_after_an_error(users_switches, monkeypatch):
    trainer, seen = trainer_for("darts2", colour_workload()), []

    def fail(batch):
        seen.append(switches())
        raise ZeroDivisionError

    monkeypatch.setattr(trainer.method.sampler, "logit_gradient", fail)
    with pytest.raises(ZeroDivisionError):
        trainer.step()
    assert seen == [dict.fromkeys(SWITCHES, "ieee")] and switches() == users_switches
