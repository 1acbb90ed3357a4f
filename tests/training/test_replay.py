"""The path that a GPU replays. On a CPU all of it runs but the capture itself."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.devices.hardware import compile_for_each_shape, make_repeatable
from bench.spaces.nb201.replay import MOST_RECORDINGS
from bench.training.settings import EAGER, GpuSettings, NetworkSettings, TrainSettings
from bench.training.trainer import Trainer
from methods.contract import AddOn
from methods.registry import load_part
from tests.tiny import DEVICES, colour_workload, needs_gpu, trainer_for

FAST = GpuSettings(fast=True, compile=False)
COMPILED = GpuSettings(fast=True)
CELL, OTHER = (3, 2, 4, 1, 3, 2), (2, 3, 0, 3, 4, 0)
pytestmark = pytest.mark.filterwarnings("error:.*AccumulateGrad")


def pair(method="randomnas", device="cpu", dtype=torch.float64, gpu=FAST, **settings):
    return [trainer_for(method, colour_workload(device, dtype), gpu=each, **settings) for each in (EAGER, gpu)]


def flat(tensors):
    return torch.cat([each.flatten() for each in tensors])


def gradients(trainer, route):
    trainer.supernet.zero_grad()
    trainer.context.loss(trainer.feed.next(), route).backward()
    return [weight.grad for weight in trainer.supernet.parameters()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("method", "steps"),
    [
        ("randomnas", 50),
        ("randomnas+ogl", 50),
        ("gdas", 50),
        ("fairnas", 50),
        ("darts2", 3),
        ("multipath+wpl+muon", 11),
    ],
)
def test_replays_follow_the_plain_path_in_float64(device, method, steps):
    plain, fast = pair(method, device, steps=steps, lr=0.02)
    start = flat(plain.supernet.parameters())
    for _ in range(steps):
        plain.step(), fast.step()
    assert fast.replay.recordings and not fast.notices()
    assert fast.supernet.passes == plain.supernet.passes
    expected, found = (flat(each.supernet.parameters()) for each in (plain, fast))
    assert (found - expected).norm() < 1e-7 * (expected - start).norm()
    if hasattr(plain.method.sampler, "logits"):
        torch.testing.assert_close(fast.method.sampler.logits, plain.method.sampler.logits, rtol=0, atol=1e-9)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-2), (torch.bfloat16, 0.3)])
def test_one_steps_gradients_agree_in_lower_precision(device, dtype, tolerance):
    exact, fast = pair(device=device)[0], pair(device=device, dtype=dtype)[1]
    exact.supernet.load_state_dict(fast.supernet.state_dict())
    expected, found = (flat(each for each in gradients(trainer, CELL) if each is not None) for trainer in (exact, fast))
    if device == "cuda":
        tolerance = max(tolerance, 0.05)  # cuDNN rounds float32 to TF32.
    assert 0 < (found - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("device", DEVICES)
def test_one_recording_serves_all_paths_and_unused_weights_get_no_gradient(device):
    plain, fast = pair(device=device)
    for cell in (CELL, OTHER, (3, 0, 0, 2, 0, 3), (3, 3, 3, 0, 0, 0)):
        expected, found = ([each is None for each in gradients(trainer, cell)] for trainer in (plain, fast))
        assert found == expected and any(found)
    assert len(fast.replay.recordings) == 1


@given(st.tuples(*[st.integers(0, 4)] * 6), st.integers(0, 2**32))
def test_merged_convolutions_give_a_sample_the_gradients_of_its_gates_even_where_they_are_closed(chosen, seed):
    gates = torch.tensor(np.random.default_rng(seed).choice([0, 0.3, 1.2], (6, 5)), requires_grad=True)
    slopes = [torch.autograd.grad(each.context.loss(each.feed.next(), gates, chosen), gates) for each in pair()]
    torch.testing.assert_close(*slopes)


@pytest.mark.parametrize("device", DEVICES)
def test_passes_may_overlap_and_be_differentiated_twice(device):
    def curvature(trainer):
        first, second = (trainer.context.loss(trainer.feed.next(), cell) for cell in (CELL, OTHER))
        weight = trainer.supernet.stem.weight
        slopes = [torch.autograd.grad(loss, weight, retain_graph=True)[0] for loss in (first, second, second)]
        (attached,) = torch.autograd.grad(first, weight, create_graph=True)
        return flat([*slopes, *torch.autograd.grad(attached.square().sum(), weight)])

    torch.testing.assert_close(*map(curvature, pair(device=device)))


@pytest.mark.parametrize("device", DEVICES)
def test_a_resumed_run_replays_the_loaded_weights_and_spaces(device):
    whole, resumed = (trainer_for("randomnas+ogl", colour_workload(device), gpu=FAST) for _ in range(2))
    for trainer, steps in ((whole, 9), (resumed, 1)):
        for _ in range(steps):
            trainer.step()
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    whole.step(), resumed.step()
    found, expected = (flat(each.supernet.parameters()) for each in (resumed, whole))
    torch.testing.assert_close(found, expected, rtol=0, atol=0 if device == "cpu" else 1e-12)
    assert not resumed.notices()


def watch(trainer, batch):
    with trainer.supernet.watched(lambda *_: None):
        return trainer.context.loss(batch, CELL)


def move_weights(trainer, batch):
    trainer.supernet.classifier.data = 2 * trainer.supernet.classifier.data
    return trainer.context.loss(batch, CELL)


def differentiate_by_images(trainer, batch):
    return torch.autograd.grad(trainer.supernet(batch.images.requires_grad_(), CELL).sum(), batch.images)[0]


def vary_the_batch(trainer, batch):
    return flat(trainer.supernet(batch.images[: 2 + size], CELL) for size in range(MOST_RECORDINGS + 1))


@pytest.mark.parametrize(
    ("action", "reason"),
    [(watch, "watches"), (move_weights, "moved"), (differentiate_by_images, "images"), (vary_the_batch, "kinds")],
)
def test_what_cannot_be_replayed_runs_eagerly_and_says_so(action, reason, caplog):
    plain, fast = pair()
    torch.testing.assert_close(*(action(trainer, trainer.feed.next()) for trainer in (plain, fast)))
    assert reason in fast.notices()["notice"] and reason in caplog.text
    _, resumed = pair()
    resumed.load_state_dict(fast.state_dict())
    assert resumed.notices() == fast.notices()


@pytest.mark.parametrize("device", DEVICES)
def test_the_compiled_cell_gives_the_plain_gradients(device, monkeypatch):
    compile_for_each_shape.cache_clear()
    if device == "cpu":
        # The whole cell is still traced, forwards and backwards, but no C++ compiler is needed.
        real = torch.compile
        monkeypatch.setattr(torch, "compile", lambda *args, **options: real(*args, backend="aot_eager", **options))
    for expected, found in zip(
        *(gradients(trainer, CELL) for trainer in pair(device=device, gpu=COMPILED)), strict=True
    ):
        torch.testing.assert_close(found, expected)
    compile_for_each_shape.cache_clear()


@needs_gpu
@pytest.mark.parametrize("method", ["randomnas", "fairnas", "gdas+ogl"])
def test_a_step_never_waits_for_the_gpu(method):
    trainer = trainer_for(method, colour_workload("cuda", torch.bfloat16), gpu=FAST, idle="coast")
    trainer.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(15):
            trainer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.take_curves()["train_loss"] > 0


@needs_gpu
@pytest.mark.parametrize("gpu", [EAGER, COMPILED])
def test_the_deterministic_mode_repeats_on_a_gpu(gpu):
    make_repeatable(True)
    try:
        runs = [trainer_for("gdas+ogl", colour_workload("cuda", torch.bfloat16), gpu=gpu) for _ in range(2)]
        for trainer in runs * 20:
            trainer.step()
    finally:
        make_repeatable(False)
    assert torch.equal(*(flat(trainer.supernet.parameters()) for trainer in runs))


class Hooks(AddOn):
    def setup(self):
        self.context.supernet.register_forward_pre_hook(lambda *_: None)


@pytest.mark.parametrize(
    ("add_on", "idle", "is_on_device"),
    [("ogl", "coast", True), ("ogl", "rest", False), ("wpl", "coast", False), (Hooks, "coast", False)],
)
def test_gdas_gives_a_path_wherever_one_hot_gates_would_be_noticed(add_on, idle, is_on_device):
    kinds = [load_part(each).part if isinstance(each, str) else each for each in ("gdas", add_on)]
    settings = NetworkSettings(channels=2), TrainSettings(batch_size=8, idle=idle)
    trainer = Trainer(colour_workload(), *settings, [(kind, kind.Settings()) for kind in kinds], 0, gpu=FAST)
    assert torch.is_tensor(trainer.step()[0]) == is_on_device
