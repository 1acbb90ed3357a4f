"""Whatever a method does to the network holds in scoring, and the saved supernet is the one that was scored."""

from pathlib import Path

import pandas as pd
import pytest
import torch

import bench
from bench.data.images import load_images
from bench.training.trainer import Workload
from methods.errors import UserError
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_miniatures")

PLUG_INS = """
import copy, torch
from methods import AddOn

def first(supernet):
    return list(supernet.parameters())[0]

class Swaps(AddOn):
    def setup(self):
        self.copies = [first(self.context.supernet).detach() * (1 + at) + at / 9 for at in range(5)]
        self.context.supernet.register_forward_pre_hook(self.swap)

    def swap(self, supernet, inputs):
        first(supernet).data = self.copies[inputs[1][0]].clone()

class Negates(AddOn):
    def setup(self):
        self.context.supernet.register_forward_hook(lambda supernet, inputs, logits: -logits * (1 + inputs[1][0]))

class Averages(AddOn):
    def setup(self):
        self.total, self.ended = torch.zeros_like(first(self.context.supernet)), 0

    def after_step(self, step):
        self.total += first(self.context.supernet).detach()

    def end_training(self):
        self.ended += 1
        first(self.context.supernet).data.copy_(-self.total / self.context.steps * self.ended)

class ChangesInThePick(AddOn):
    def pick(self, judge):
        judge.score(judge.candidates or [(2,) * len(self.context.space.choices)])
        first(self.context.supernet).data.neg_()

class Replaces(AddOn):
    def setup(self):
        self.context.supernet = copy.deepcopy(self.context.supernet)

class Doubles(AddOn):
    def extra_loss(self, batch, route, logits):
        return torch.nn.functional.cross_entropy(logits, batch.labels)

class Reweighs(AddOn):
    def reweigh(self, terms):
        return [term._replace(weight=2) for term in terms]
"""


@pytest.fixture(autouse=True)
def plug_ins(workplace):
    Path("mine.py").write_text(PLUG_INS)


@pytest.mark.parametrize("space", ["nb201", "macro"])
@pytest.mark.parametrize("name", ["Swaps", "Negates", "Averages", "ChangesInThePick"])
def test_the_scores_are_those_of_the_saved_supernet_when_it_is_called(tmp_path, name, space):
    changes = {"space.name": space, "network.channels": 2, "train.steps": 4}
    result, folder = tiny.run(tmp_path, f"randomnas+mine.py:{name}", changes)
    assert result["status"] == "finished", result["error"]
    supernet, scores = bench.load(folder), pd.read_csv(folder / "scores.csv", dtype={"arch": str})
    (batch,) = Workload(load_images("digits"), torch.device("cpu"), torch.float32).valid.fixed_batches(64, 64)
    logits = [supernet(batch.images, supernet.space.parse(text)) for text in scores.arch]
    losses = [torch.nn.functional.cross_entropy(each, batch.labels).item() for each in logits]
    assert list(scores.loss) == pytest.approx(losses, rel=1e-4)
    plain = pd.read_csv(tiny.run(tmp_path, "randomnas", changes)[1] / "scores.csv")
    assert list(plain.loss) != pytest.approx(losses, rel=1e-3)


def test_the_end_of_training_comes_once_wherever_the_run_stops(tmp_path):
    method, ticks = "randomnas+mine.py:Averages", iter(range(1, 999))
    whole = tiny.run(tmp_path / "whole", method)[1]
    while (stopped := tiny.run(tmp_path, method, should_stop=lambda: next(ticks) in (11, 12, 13)))[0][
        "status"
    ] != "finished":
        pass
    assert torch.equal(tiny.weights(stopped[1]), tiny.weights(whole))


def test_an_extra_loss_reaches_the_gradients(tmp_path):
    doubled, reweighed, plain = (
        tiny.weights(tiny.run(tmp_path, method, {"train.precision": "fp64"})[1])
        for method in ("randomnas+mine.py:Doubles", "randomnas+mine.py:Reweighs", "randomnas")
    )
    torch.testing.assert_close(doubled, reweighed)
    assert not torch.allclose(doubled, plain)


@pytest.mark.miniatures
def test_the_first_releases_runs_of_a_method_with_hooks_are_not_reused():
    assert [tiny.plan(f"randomnas+mine.py:{name}")[0].first_id is None for name in ("Swaps", "Reweighs")] == [
        True,
        False,
    ]


def test_a_replaced_supernet_is_refused():
    with pytest.raises(UserError, match="was replaced"):
        tiny.plan("randomnas+mine.py:Replaces")


def test_export_follows_swapped_weights_and_refuses_what_weights_cannot_hold(tmp_path):
    assert bench.export(tiny.run(tmp_path, "randomnas+mine.py:Swaps")[1], "swapped.pt2")["file"] == "swapped.pt2"
    with pytest.raises(UserError, match="weights alone do not hold"):
        bench.export(tiny.run(tmp_path, "randomnas+mine.py:Negates")[1], "negated.pt2")
