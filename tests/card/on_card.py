"""Tests on the stand-in card. `test_card.py` runs them in a process of their own, as does `pytest` with this path."""

from collections import Counter
from functools import partial

import pytest
import torch

from bench.spaces.registry import load_space
from bench.spaces.standalone import Standalone
from bench.training.regularisers import Regularisers
from bench.training.settings import EAGER, TrainSettings
from bench.training.trainer import Fixed
from methods.contract import AddOn
from methods.state import StateCodec
from tests.card import runs, standin
from tests.card.runs import ADD_ONS, FAST, METHODS, parts_of


def require_the_cpus_values(run, parts, **options):
    standin.COUNTS.clear()
    runs.require_the_cpus_values("card", run, parts, **options)
    assert standin.COUNTS["kernel", "convolution_backward"]


@pytest.mark.parametrize("method", METHODS)
def test_a_search(method):
    require_the_cpus_values(runs.search, parts_of(method))


@pytest.mark.parametrize("add_on", ADD_ONS)
def test_turns(add_on):
    require_the_cpus_values(runs.turns, parts_of(f"randomnas+{add_on}")[1:])


@pytest.mark.parametrize("recalibrated", [False, True])
def test_monitoring(recalibrated):
    require_the_cpus_values(runs.monitoring, parts_of("randomnas"), recalibrated=recalibrated)


@pytest.mark.parametrize(("name", "method"), [("macro", "gdas+di"), ("macro", "darts"), ("darts-full", "gdas+ogl")])
def test_a_space_of_ordinary_modules(name, method):
    require_the_cpus_values(runs.in_space, parts_of(method), paths=[EAGER], name=name)


def test_retraining_with_cutout_and_an_auxiliary_head():
    space = load_space("darts")
    build = partial(Standalone, space, architecture=space.sequence()[1], auxiliary=True)
    parts = [(Fixed, space.sequence()[1]), (Regularisers, TrainSettings(auxiliary=0.4))]
    require_the_cpus_values(runs.in_space, parts, paths=[EAGER], name="darts", build=build, cutout=0.5)


@pytest.mark.parametrize("name", ["synflow", "naswot", "jacov", "zico", "meco", "aznas", "trainability", "isometry"])
def test_a_ranker(name):
    runs.require_the_cpus_values("card", runs.ranking, parts_of(name), paths=[EAGER])


def test_a_combination_with_logits_and_stacked_add_ons():
    require_the_cpus_values(runs.search, parts_of("gdas+muon+ogl"))


@pytest.mark.parametrize(
    "settings",
    [
        {"center": True, "decay": 0.9, "energy": 0.9, "record": "projected"},
        {"basis": "recent", "control": "shrink"},
        {"basis": "random", "unit": "filter", "refresh": 2},
    ],
    ids=["pca", "recent", "random"],
)
def test_ogl_once_its_spaces_are_full(settings):
    ((part, _),) = parts_of("randomnas+ogl")[1:]
    parts = [(Fixed, runs.CELLS[1]), (part, part.Settings(rank=2, **settings))]
    require_the_cpus_values(runs.search, parts, paths=[EAGER], steps=12)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_the_precisions_that_a_card_really_uses(dtype):
    parts = parts_of("gdas+ogl")
    expected = runs.search(parts, "cpu", EAGER, resume=False, steps=2)
    for gpu in (EAGER, FAST):
        found = runs.search(parts, "card", gpu, resume=True, steps=2, dtype=dtype)
        assert found["train_loss"] == pytest.approx(expected["train_loss"], rel=0.2)


def test_gdas_with_its_path_on_the_card_and_ogl_in_stacks():
    require_the_cpus_values(runs.search, parts_of("gdas+ogl"), paths=[FAST], channels=4, idle="coast")


@pytest.fixture
def counted_steps(monkeypatch):
    """The counts of each step after the first, with a replay as one operator. A graph that waits is an error."""

    def replayed(work):
        work()  # A capture warms up too.

        def replay():
            before = standin.COUNTS.copy()
            work()
            assert not [key for key in standin.COUNTS - before if key[0] != "kernel"]
            standin.COUNTS.clear()
            standin.COUNTS.update(before + Counter([("kernel", "replay")]))

        return replay

    for module in ("bench.spaces.nb201.replay", "bench.training.trainer"):
        monkeypatch.setattr(f"{module}.capture", lambda works, device: list(map(replayed, works)))

    def count(method, gpu, **settings):
        trainer = runs.new_trainer(parts_of(method), "card", gpu, channels=4, dtype=torch.float32, **settings)
        trainer.step()
        for _ in range(2):
            standin.COUNTS.clear()
            trainer.step()
            yield +standin.COUNTS
        trainer.take_curves()
        assert standin.COUNTS["sync", "_local_scalar_dense"]

    return count


@pytest.mark.parametrize(
    ("method", "gpu"),
    [
        *((method, EAGER) for method in ("randomnas", "darts", "darts2", "drnas", "setn")),
        *((method, FAST) for method in ("gdas", "gdas+ogl", "darts2")),
    ],
)
def test_no_step_waits_for_the_card(counted_steps, method, gpu):
    for counts in counted_steps(method, gpu, idle="coast"):
        assert not [operator for kind, operator in counts if kind == "sync"]


@pytest.mark.parametrize("idle", ["rest", "coast"])
@pytest.mark.parametrize("method", ["randomnas", "randomnas+ogl"])
def test_a_replayed_step_dispatches_at_most_sixty_operators(counted_steps, method, idle):
    for counts in counted_steps(method, FAST, idle=idle):
        assert counts["kernel", "replay"] == 2 + 2 * method.endswith("ogl")
        assert counts.total() <= 60
        assert "sync" not in {kind for kind, _ in counts}


@pytest.mark.parametrize(
    ("mix_up", "complaint"),
    [
        (lambda gradient: gradient.add_(torch.zeros(gradient.shape)), "same device"),
        (lambda gradient: torch.zeros(()).add_(gradient.norm()), "same device"),
        (lambda gradient: torch.stack([torch.zeros(()), gradient.norm()]), "same device"),
        (lambda gradient: torch.ones(3)[gradient.argsort()], "same device"),
        (lambda gradient: torch.empty_like(gradient).normal_(generator=torch.Generator()), "CPU generator"),
        (lambda gradient: gradient.numpy(), "numpy"),
    ],
    ids=["operand", "total", "stack", "index", "generator", "numpy"],
)
def test_a_planted_mix_up_passes_on_the_cpu_and_is_caught_on_the_card(mix_up, complaint):
    class Planted(AddOn):
        def after_backward(self, step):
            mix_up(self.context.supernet.bias.grad)

    add_ons = [(Planted, Planted.Settings())]
    runs.turns(add_ons, "cpu", EAGER, resume=False)
    with pytest.raises((RuntimeError, TypeError), match=complaint):
        runs.turns(add_ons, "card", EAGER, resume=False)


def test_a_planted_resume_that_leaves_state_on_the_cpu_is_caught(monkeypatch):
    restore = StateCodec._restore

    def forgetful(codec, saved, *rest):
        return restore(codec, (*saved[:2], "cpu") if saved[0] == "tensor" else saved, *rest)

    monkeypatch.setattr(StateCodec, "_restore", forgetful)
    add_ons = parts_of("randomnas+wpl")[1:]
    runs.turns(add_ons, "card", EAGER, resume=False)
    with pytest.raises(RuntimeError, match="same device"):
        runs.turns(add_ons, "card", EAGER, resume=True)
