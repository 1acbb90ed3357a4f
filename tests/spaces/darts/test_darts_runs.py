import itertools
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

import bench
from bench.experiments.rehearsal import _some_scores
from bench.running.execute import execute
from bench.spaces.drop_path import DropPath
from bench.spaces.registry import load_space
from bench.spaces.standalone import Standalone
from bench.training.regularisers import Regularisers
from bench.training.settings import NetworkSettings, TrainSettings
from bench.training.trainer import Fixed, Trainer
from methods.contract import Judge, Sampler
from methods.errors import UserError
from methods.registry import BUILT_IN, load_method, load_part
from tests import tiny

DARTS = load_space("darts")
SMALL = {"space.name": "darts", "network.channels": 2, "train.steps": 2, "monitor.enabled": False}
REFUSED = ["fairnas", "pada", "enas", "setn", "weighted", "exhaustive", "smoothed"]


def method_of(name):
    return name if issubclass(load_part(name).part, Sampler) else f"randomnas+{name}"


@pytest.mark.parametrize("name", REFUSED)
def test_a_part_without_meaning_there_is_refused_by_name(name):
    with pytest.raises(UserError, match=f"'{name}' has no meaning in the DARTS space|too large for the {name}"):
        tiny.plan(method_of(name), SMALL)


@pytest.mark.parametrize("method", [*(method_of(n) for n in tiny.TRAINING_PARTS if n not in REFUSED), "gdas+dynas+ogl"])
def test_every_other_part_trains_its_operations_and_picks_a_genotype(method):
    parts = [(each.part, each.part.Settings()) for each in load_method(method)]
    settings = NetworkSettings(channels=2), TrainSettings(batch_size=4, steps=2, weight_decay=0)
    trainer = Trainer(tiny.colour_workload(dtype=torch.float32), *settings, parts, 0, build=DARTS.supernet)
    searched = [weights[0] for weights in trainer.supernet.operations.values()]
    before = [weight.clone() for weight in searched]
    trainer.step()
    trainer.step()
    assert not all(map(torch.equal, before, searched))
    assert DARTS.holds(trainer.method.pick(Judge(lambda paths: torch.tensor(paths).sum(1).numpy())))


def test_every_ranker_tells_genotypes_apart():
    parts = [(each.part, each.part.Settings()) for each in load_method("gdas")]
    settings = NetworkSettings(channels=2), TrainSettings(batch_size=4)
    trainer = Trainer(tiny.colour_workload(), *settings, parts, 0, build=DARTS.supernet)
    for name in BUILT_IN.keys() - {*tiny.TRAINING_PARTS, *REFUSED}:
        kind = load_part(name).part
        small = kind.Settings(**kind.Settings.in_miniature(kind.Settings().model_dump()))
        shape = DARTS.shape._replace(height=8, width=8)
        (scores,) = eval(_some_scores([(kind, small)], trainer, DARTS, shape, torch.float64)).values()
        assert len({tuple(each) for each in scores.values()}) == 2 or kind.needs == "a supernet", name


def test_a_search_is_retrained_through_any_number_of_stops_and_exported(workplace, in_process, no_miniatures):
    result, folder = tiny.run(workplace, "randomnas", SMALL | {"evaluation.architectures": 2, "evaluation.images": 8})
    size = {"network.channels": 2, "network.cells": 1, "train.steps": 4, "train.batch_size": 8, "train.threads": 1}
    (row,) = bench.retrain(folder, size | {"train.precision": "fp32"}, mlflow=False, progress=False).to_dict("records")
    assert (row["train.cutout"], row["train.drop_path"], row["train.auxiliary"]) == (0.5, 0.2, 0.4)
    (spec,) = in_process
    whole = workplace / "runs" / "retrain" / spec.folder_name
    attempts = (execute(spec, workplace / "parts", should_stop=lambda: True) for _ in itertools.count())
    assert len(list(itertools.takewhile(lambda record: not record.finished, attempts))) == 4
    assert torch.equal(tiny.weights(whole), tiny.weights(workplace / "parts"))

    bench.export(whole, "pick.pt2")
    exported, images = torch.export.load("pick.pt2").module(), torch.randn(3, 1, 16, 16)
    expected = bench.load(whole)(images, DARTS.parse(result["selected"]))
    torch.testing.assert_close(exported(images), expected, rtol=1e-4, atol=1e-4)
    assert sum(map(torch.numel, exported.parameters())) == row["parameters"]


def test_drop_path_rises_and_the_auxiliary_loss_has_its_weight():
    path, settings = DARTS.sequence()[0], TrainSettings(batch_size=8, steps=3, drop_path=0.2, auxiliary=0.4, clip=1e9)
    build = partial(Standalone, DARTS, architecture=path, auxiliary=True)
    parts = [(Fixed, path), (Regularisers, settings)]
    trainer, twin = (
        Trainer(tiny.colour_workload(), NetworkSettings(channels=2), settings, parts, 0, build=build) for _ in range(2)
    )
    batch = twin.feed.next()
    loss = twin.context.loss(batch, path)
    (loss + 0.4 * torch.nn.functional.cross_entropy(twin.supernet.auxiliary_logits, batch.labels)).backward()
    chances = []
    for step in range(3):
        trainer.step()
        chances += {module.chance for module in trainer.supernet.modules() if isinstance(module, DropPath)}
        if step == 0:
            torch.testing.assert_close(*([w.grad for w in each.supernet.parameters()] for each in (trainer, twin)))
    assert chances == [0, 0.1, 0.2]


@pytest.mark.parametrize("name", ["drop_path", "auxiliary"])
def test_a_regulariser_that_nothing_would_read_is_refused(workplace, name):
    with pytest.raises(UserError, match=f"Only `oglbench retrain` reads train.{name}"):
        tiny.plan(changes=SMALL | {f"train.{name}": 0.2})
    with pytest.raises(UserError, match=f"NAS-Bench-201 have no .* Set train.{name}=0"):
        bench.retrain("333133", {"data.name": "digits", f"train.{name}": 0.2})


def test_its_fingerprints_are_the_same_with_another_cpus_kernels():
    code = f"from tests import tiny; print(tiny.plan('randomnas', {SMALL})[0].id)"
    plain = os.environ | {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}
    other = subprocess.check_output([sys.executable, "-c", code], env=plain, cwd=Path(__file__).parents[3], text=True)
    assert other.strip() == tiny.plan("randomnas", SMALL)[0].id
