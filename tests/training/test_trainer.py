import pytest
import torch

from bench.data.images import load_images
from bench.devices.hardware import resolve_device
from bench.spaces.nb201.architecture import live
from bench.training.batches import Feed
from bench.training.settings import NetworkSettings, TrainSettings
from bench.training.trainer import Fixed, Trainer, Workload
from methods.addons.ogl import OGL
from methods.errors import UserError
from tests.oracle import pairs, structure, twin
from tests.tiny import colour_workload, needs_gpu, trainer_for


@pytest.mark.parametrize(("idle", "nesterov"), [("rest", True), ("coast", True), ("coast", False)])
def test_fifty_steps_follow_a_plain_loop_on_xautodl(idle, nesterov):
    workload = colour_workload()
    trainer = trainer_for("randomnas", workload, steps=50, lr=0.05, clip=1.0, idle=idle, nesterov=nesterov)
    theirs, feed = twin(trainer.supernet), Feed(workload.train, 8, 0, "training")
    optimizer = torch.optim.SGD(theirs.parameters(), 0.05, 0.9, weight_decay=5e-4, nesterov=nesterov, foreach=False)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 50, 0.001)
    norms = []
    for weight in theirs.parameters():
        weight.grad = torch.zeros_like(weight)
    for _ in range(50):
        (cell,) = trainer.step()
        batch, theirs.arch_cache = feed.next(), structure(live(cell))
        # Before torch 2.0, and so in the published runs, the gradients were left as zeros.
        optimizer.zero_grad(set_to_none=idle == "rest")
        torch.nn.functional.cross_entropy(theirs(batch.images.contiguous())[1], batch.labels).backward()
        if idle == "rest" and not any(live(cell)):
            # xautodl multiplies by zero, which gives unused weights a zero gradient and so decays them.
            for weight in [*theirs.stem.parameters(), *theirs.cells.parameters(), theirs.lastact[0].weight]:
                weight.grad = None
        norms.append(torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0))
        optimizer.step()
        schedule.step()
    assert min(norms) < 1 < max(norms)
    for ours, expected in pairs(trainer.supernet, theirs):
        torch.testing.assert_close(ours, expected, rtol=0, atol=1e-8)


def test_unused_weights_get_neither_momentum_nor_decay():
    trainer = Trainer(colour_workload(), NetworkSettings(channels=4), TrainSettings(), [(Fixed, (3,) * 6)], 0)
    trainer.step()
    before = {choice: weights[0].clone() for choice, weights in trainer.supernet.operations.items()}
    trainer.method.sampler.path = (3, 0, 0, 3, 0, 0)
    trainer.step()
    moved = {choice for choice, weights in trainer.supernet.operations.items() if not weights[0].equal(before[choice])}
    assert moved == {(3, 3)}


@pytest.mark.parametrize("changes", [{}, {"basis": "recent"}, {"decay": 0.5, "center": True}, {"apply": "gradient"}])
def test_ogl_projects_a_coasting_step_and_records_nothing_of_it(changes):
    parts = [(Fixed, (3,) * 6), (OGL, OGL.Settings(rank=3, **changes))]
    trainer = Trainer(colour_workload(), NetworkSettings(channels=4), TrainSettings(idle="coast"), parts, 0)
    for _ in range(6):
        trainer.step()
    trainer.method.sampler.path = (3, 0, 0, 3, 0, 0)
    weight = trainer.supernet.operations[5, 3][0]
    basis, before = trainer.method.optimizer.basis(weight).flatten(1).clone(), weight.detach().clone()
    for _ in range(4):
        trainer.step()
    moved = (weight - before).flatten()
    assert trainer.method.optimizer.basis(weight).flatten(1).equal(basis)
    assert len(basis) == 3 and moved.norm() > 1e-4
    # The literal rule acts on the gradient alone, and so lets momentum and decay through.
    assert ((basis @ moved).norm() < 1e-10 * moved.norm()) == ("apply" not in changes)


def test_methods_with_one_seed_get_the_same_weights_batches_and_paths():
    workload = Workload(load_images("digits"), torch.device("cpu"), torch.float32)
    plain, projected, other = (
        trainer_for(method, workload, seed)
        for method, seed in [("randomnas", 0), ("randomnas+ogl", 0), ("randomnas", 1)]
    )
    assert plain.supernet.classifier.equal(projected.supernet.classifier)
    assert not plain.supernet.classifier.equal(other.supernet.classifier)
    paths = [[trainer.step() for _ in range(5)] for trainer in (plain, projected, other)]
    assert paths[0] == paths[1] != paths[2]
    assert plain.feed.next().images.equal(projected.feed.next().images)


@pytest.mark.parametrize(("method", "passes"), [("randomnas", 1), ("fairnas", 5), ("gdas", 2)])
def test_passes_are_counted(method, passes):
    trainer = trainer_for(method, colour_workload())
    for _ in range(3):
        trainer.step()
    assert trainer.supernet.passes == {"forward_passes": 3 * passes, "backward_passes": 3 * passes}


def test_a_methods_state_is_counted_without_the_optimizers():
    plain, projected = (trainer_for(method, colour_workload()) for method in ("randomnas", "randomnas+ogl"))
    plain.step(), projected.step()
    assert plain.costs()["method_state_bytes"] == 0
    assert 0 < projected.costs()["method_state_bytes"] < 1.1 * projected.method.diagnostics()["ogl_state_bytes"] + 6000


@pytest.mark.parametrize(("name", "message"), [("tpu", "not a device"), ("cuda:99", "no device 'cuda:99'")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(UserError, match=message):
        resolve_device(name)


@needs_gpu
@pytest.mark.parametrize("method", ["randomnas+ogl", "gdas", "darts", "fairnas"])
def test_a_gpu_follows_the_cpu(method):
    trainers = [trainer_for(method, colour_workload(device), steps=10) for device in ("cpu", "cuda")]
    for trainer in trainers:
        for _ in range(10):
            trainer.step()
    for expected, found in zip(*(trainer.supernet.parameters() for trainer in trainers), strict=True):
        torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=1e-6)
