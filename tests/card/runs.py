"""Miniatures of a search and of training in turns, on any device. Each returns every number that it saw."""

import io
from functools import partial

import numpy as np
import torch

from bench.data.images import Images, Split
from bench.experiments.experiment import load_experiment
from bench.experiments.settings import resolve_section
from bench.measuring.fresh import FreshNetworks
from bench.measuring.monitor import Monitor
from bench.measuring.scoring import Scorer
from bench.measuring.settings import MonitorSettings
from bench.spaces.registry import load_space
from bench.training.settings import EAGER, GpuSettings, NetworkSettings, TrainSettings
from bench.training.trainer import Fixed, Trainer, Workload
from methods.contract import Judge, Sampler
from methods.ranking import RankerContext
from methods.registry import load_method, load_part
from methods.samplers.drnas import DrNAS
from tests.tiny import TRAINING_PARTS

FAST = GpuSettings(fast=True, compile=False)
ADD_ONS = [name for name in TRAINING_PARTS if not issubclass(load_part(name).part, Sampler)]
METHODS = [f"randomnas+{name}" if name in ADD_ONS else name for name in TRAINING_PARTS]
SOONER = {"enas": {"updates": 1, "samples": 2}, "wpl": {"interval": 2}}
STEPS = 3
"""An epoch has two, so the last step follows the work that a method does between epochs."""
CELLS = [(3, 2, 4, 1, 0, 2), (3, 0, 0, 2, 0, 0)]
_split = Split(np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8), np.arange(12) % 3)
IMAGES = Images("noise", _split, _split, _split, 3, (128.0,) * 3, (64.0,) * 3, True, 2, "")


def parts_of(method):
    return [(each.part, each.part.Settings(**SOONER.get(each.name, {}))) for each in load_method(method)]


def require_the_cpus_values(device, run, parts, paths=(EAGER, FAST), **options):
    """A plain run on the CPU, against a plain and a fast one on the device that are resumed on the way."""
    expected = run(parts, "cpu", EAGER, resume=False, **options)
    for gpu in paths:
        found = run(parts, device, gpu, resume=True, **options)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            # `pytest.approx` would take longer over the weights than the run does.
            np.testing.assert_allclose(found[name], values, 1e-7, 1e-9, equal_nan=False, err_msg=f"{name}, {gpu}")


def new_trainer(parts, device, gpu, *, in_turns=False, steps=STEPS, dtype=torch.float64, channels=2, **changes):
    workload = Workload(IMAGES, torch.device(device), dtype)
    settings = NetworkSettings(channels=channels), TrainSettings(batch_size=6, steps=steps, **changes)
    trainer = Trainer(workload, *settings, parts, 0, in_turns=in_turns, gpu=gpu)
    if isinstance(trainer.method.sampler, DrNAS):
        # As on a card, it draws from the global generator.
        trainer.method.sampler.generator = None
    return trainer


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, map_location="cpu", weights_only=True)


def resumed(trainer, build):
    state, fresh = through_a_file(trainer.state_dict()), build()
    fresh.load_state_dict(state)
    return fresh


def search(parts, device, gpu, *, resume, **options):
    trainer = new_trainer(parts, device, gpu, **options)
    for step in range(trainer.context.steps):
        if resume and step == trainer.context.steps // 2:
            trainer = resumed(trainer, partial(new_trainer, parts, device, gpu, **options))
        trainer.step()
    scorer = Scorer(trainer.supernet, trainer.validation_feed.pixels.fixed_batches(12, 6), gpu=gpu)
    merits = np.random.default_rng(0).random((6, 5))
    pick = trainer.method.pick(Judge(lambda paths: merits[range(6), np.array(paths)].sum(1)))
    return _state(trainer) | {"pick": pick, "scores": list(next(scorer.each([pick])))}


def turns(add_ons, device, gpu, *, resume):
    """The second cell shares a convolution with the first."""
    parts = [(Fixed, CELLS[0]), *add_ons]
    trainer = new_trainer(parts, device, gpu, in_turns=True)
    for turn, cell in enumerate(CELLS):
        if resume and turn == 1:
            trainer = resumed(trainer, partial(new_trainer, parts, device, gpu, in_turns=True))
        trainer.method.sampler.path = cell
        trainer.reset_momentum()
        trainer.step(0.05)
        for part in trainer.method.parts:
            part.end_turn()
    return _state(trainer)


def monitoring(parts, device, gpu, *, resume, recalibrated):
    trainer = new_trainer(parts, device, gpu)
    pixels = trainer.validation_feed.pixels
    calibration = pixels.fixed_batches(6, 6)[0].images if recalibrated else None
    scorer = Scorer(trainer.supernet, pixels.fixed_batches(11, 4), calibration, gpu)
    arguments = MonitorSettings(panel_points=1, lag_points=1, lags=(1,)), scorer, CELLS, None, "probe", STEPS, 0
    monitor = Monitor(*arguments)
    for step in range(1, STEPS + 1):
        if resume:
            state, monitor = through_a_file(monitor.state_dict()), Monitor(*arguments)
            monitor.load_state_dict(state)
        routes = trainer.step()
        if step in monitor.due:
            monitor.measure(step, routes[0])
    return monitor.summary()


def _state(trainer):
    weights = torch.cat([weight.detach().flatten() for weight in trainer.supernet.parameters()])
    figures = trainer.take_curves() | trainer.costs()
    return {"weights": weights.tolist()} | {name: value for name, value in figures.items() if "bytes" not in name}


def in_space(parts, device, gpu, *, resume, name, build=None, **changes):
    """With the bundled experiment's training settings."""
    space, workload = load_space(name.partition("-")[0]), Workload(IMAGES, torch.device(device), torch.float64)
    train = resolve_section("train", TrainSettings, load_experiment(name).settings)
    settings = NetworkSettings(channels=2), TrainSettings(**train | {"batch_size": 6, "steps": STEPS} | changes)
    fresh = partial(Trainer, workload, *settings, parts, 0, build=build or space.supernet, gpu=gpu)
    trainer = fresh()
    for step in range(2):
        trainer = resumed(trainer, fresh) if resume and step else trainer
        trainer.step()
    batches = trainer.validation_feed.pixels.fixed_batches(12, 6)
    (scores,) = Scorer(trainer.supernet, batches, batches[0].images, gpu).each(space.sequence()[1:2])
    return _state(trainer) | {"loss": scores.loss}


def ranking(parts, device, gpu, *, resume):
    ((kind, settings),), pixels = parts, Workload(IMAGES, torch.device(device), torch.float64).train
    context = RankerContext(None, lambda size: FreshNetworks(load_space(), pixels, 3, size, 0), None, None, None)
    ranker = kind(context, kind.Settings(**kind.Settings.in_miniature(settings.model_dump())), np.random.default_rng(0))
    score = ranker.score(CELLS[0])
    return {"score": score if isinstance(score, tuple) else float(score)}
