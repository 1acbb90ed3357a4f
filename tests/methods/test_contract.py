"""What every method and every allowed pair promises."""

import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from bench.training.randomness import global_state
from bench.training.settings import NetworkSettings, TrainSettings
from bench.training.trainer import Trainer, Workload
from methods import AddOn, Range, Sampler
from methods.errors import DivergedError
from methods.registry import load_method, load_part
from methods.selection import EvolutionSettings
from tests.methods.toy import CHOICES, Run, same, through_a_file
from tests.tiny import TRAINING_PARTS

PARTS = {name: load_part(name).part for name in TRAINING_PARTS}
SAMPLERS = [name for name, part in PARTS.items() if issubclass(part, Sampler)]
ADD_ONS = [name for name in PARTS if name not in SAMPLERS]
PAIRS = [f"{first}+{other}" for first in SAMPLERS for other in ADD_ONS if PARTS[first].trains in PARTS[other].suits]
EVOLVING = [name for name in SAMPLERS if issubclass(PARTS[name].Settings, EvolutionSettings)]
EVERYTHING = "pada+nsas+wpl+di+dynas+ogl"
METHODS = [*SAMPLERS, *PAIRS, EVERYTHING]

# The checkpoint lies inside the second epoch. After it come a new epoch and a renewal of WPL's anchor.
BEFORE, AFTER = 7, 7
UNCUT = [(0, 1, 1), (1, 0, 2), (2, 0, 3)]


def start(name, seed=0):
    evolving = {each: {"population": 10, "generations": 3} for each in EVOLVING}
    return Run(name, steps=2 * (BEFORE + AFTER), seed=seed, wpl={"interval": 4}, **evolving)


@cache
def history(name):
    """One run, with its diagnostics read after every step."""
    globals_before = global_state(torch.device("cpu"))
    run = start(name)
    first_loss, routes, diagnostics = run.losses(UNCUT).mean(), [], []
    for step in range(BEFORE + AFTER):
        if step == BEFORE:
            checkpoint = through_a_file(run.state())
        diagnostics += run.method.diagnostics().values()
        routes += run.train()
    return SimpleNamespace(
        checkpoint=checkpoint,
        routes=routes,
        diagnostics=diagnostics,
        end=run.state(),
        losses=(first_loss, run.losses(UNCUT).mean()),
        pick=run.pick(),
        globals=(globals_before, global_state(torch.device("cpu"))),
    )


@pytest.mark.parametrize("name", METHODS)
class TestEveryMethod:
    def test_learns(self, name):
        first, last = history(name).losses
        # The guard protects the classifier too, whose few gradient directions leave little room in so small a network.
        assert last < (0.95 if "ogl-guard" in name else 0.6) * first

    def test_repeats_bit_for_bit_whether_or_not_its_diagnostics_are_read(self, name):
        run = start(name)
        run.train(BEFORE)
        assert same(run.state(), history(name).checkpoint)

    def test_resumes_from_its_saved_state_alone(self, name):
        run = start(name, seed=1)
        run.load(history(name).checkpoint)
        run.train(AFTER)
        assert same(run.state(), history(name).end)
        assert run.pick() == history(name).pick

    def test_leaves_the_global_generators_alone(self, name):
        assert same(*history(name).globals)

    def test_stays_inside_a_ragged_space(self, name):
        for route in [*history(name).routes, history(name).pick]:
            if isinstance(route, tuple):
                assert all(type(at) is int and 0 <= at < count for at, count in zip(route, CHOICES, strict=True))
            else:
                assert not route.requires_grad
                assert [row.nonzero()[:, 0].tolist() for row in route] == [list(range(count)) for count in CHOICES]
                assert route.sum(1).tolist() == pytest.approx([1] * len(CHOICES))
        assert all(map(math.isfinite, history(name).diagnostics))


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_depends_on_its_seed(name):
    assert not same(start(name, seed=1).train(BEFORE), history(name).routes[: len(history(name).routes) // 2])


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_draws_what_it_declares(name):
    routes = start(name).sampler.draw()
    kind = "a mixture" if torch.is_tensor(routes[0]) else "one path" if len(routes) == 1 else "several paths"
    assert kind == PARTS[name].trains
    assert PARTS[name].uniform == same(*(history(each).end["supernet"] for each in (name, "randomnas")))


@pytest.mark.parametrize("name", ADD_ONS)
def test_an_add_on_changes_the_weights_or_else_picks_and_never_changes_the_paths(name):
    plain, changed = history("randomnas"), history(f"randomnas+{name}")
    assert changed.routes == plain.routes
    assert same(changed.end["supernet"], plain.end["supernet"]) == (PARTS[name].pick is not AddOn.pick)


@pytest.mark.parametrize("name", ADD_ONS)
def test_an_add_on_resumes_within_a_turn(name):
    def finish(run):
        run.follow(UNCUT[1], UNCUT[1])
        run.add_ons[0].end_turn()
        run.follow(UNCUT[2], UNCUT[2])
        return run.state()

    run, resumed = (Run(f"randomnas+{name}", in_turns=True) for _ in range(2))
    run.follow(UNCUT[2], UNCUT[2])
    run.add_ons[0].end_turn()
    run.follow(UNCUT[1])
    resumed.load(through_a_file(run.state()))
    assert same(finish(resumed), finish(run))


@pytest.mark.parametrize("name", PARTS)
def test_a_part_describes_itself_and_accepts_the_ends_of_its_tuning_ranges(name):
    part = PARTS[name]
    assert part.paper and part.passes and part.__doc__.splitlines()[0].endswith(".")
    assert all(field.description for field in part.Settings.model_fields.values())
    for key, values in part.Settings.tuning_ranges().items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            assert getattr(part.Settings(**{key: value}), key) == value


@pytest.mark.parametrize("name", ["pada", "gdas", "darts", "darts2", "drnas", "setn", "enas"])
def test_a_sampler_that_learns_from_the_supernet_stops_when_it_diverges(name):
    run = start(name)
    run.supernet.classifier.data.fill_(torch.nan)
    with pytest.raises(DivergedError, match="not finite"):
        run.train(BEFORE)


@pytest.mark.parametrize("name", ["gdas", "darts", "darts2", "drnas", "setn"])
def test_logits_that_are_not_finite_neither_train_nor_pick(name):
    run = start(name)
    run.sampler.logits.data[0, 0] = torch.nan
    for action in (run.train, run.pick):
        with pytest.raises(DivergedError, match="architecture logits"):
            action()


def on_the_real_supernet(name):
    """The images that two steps in bfloat16 train on, and the trainer afterwards."""
    rng = np.random.default_rng(0)
    split = SimpleNamespace(images=rng.integers(256, size=(8, 8, 8, 3), dtype=np.uint8), labels=np.arange(8) % 2)
    images = SimpleNamespace(train=split, valid=split, classes=2, mean=(128,) * 3, std=(64,) * 3, flip=True, padding=1)
    cheap = {"enas": {"updates": 1, "samples": 2}, "wpl": {"interval": 2}, "di": {"scope": "all"}}
    parts = [(each.part, each.part.Settings(**cheap.get(each.name, {}))) for each in load_method(name)]
    workload = Workload(images, torch.device("cpu"), torch.bfloat16)
    trainer = Trainer(workload, NetworkSettings(channels=2), TrainSettings(steps=2, batch_size=4), parts, seed=0)
    seen, train_step = [], trainer.method.train_step
    trainer.method.train_step = lambda batch: seen.append(batch.images) or train_step(batch)
    trainer.step()
    trainer.step()
    return seen, trainer


@pytest.mark.parametrize("name", [*SAMPLERS[1:], EVERYTHING])
def test_the_harness_gives_every_method_the_same_batches(name):
    seen, trainer = on_the_real_supernet(name)
    assert same(seen, on_the_real_supernet("randomnas")[0])
    assert all(map(math.isfinite, trainer.take_curves().values()))
