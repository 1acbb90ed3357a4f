import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import bench
from bench.cli import app
from bench.data.images import load_images
from bench.experiments.experiment import Experiment
from bench.experiments.plan import Planner
from bench.jobs.retraining import _with_all_images
from bench.running.execute import execute
from bench.spaces.nb201.architecture import ALL, to_string
from bench.spaces.registry import load_space
from bench.training.batches import Pixels
from methods.errors import UserError
from tests import tiny
from tests.spaces.default import NB201, shuffled

pytestmark = pytest.mark.usefixtures("no_miniatures")

CELL = shuffled(ALL)[1]
SMALL = {
    "data.name": "digits",
    "network.channels": 4,
    "network.cells": 1,
    "train.threads": 1,
    "train.precision": "fp32",
}
SHORT = SMALL | {"train.steps": 60, "train.batch_size": 32}
WITHOUT_US = """
import sys, torch
sys.modules.update(dict.fromkeys(["bench", "methods", "ogl"]))
network, images = torch.export.load("net.pt2").module(), torch.load("images.pt")
torch.save([network(images[:count]) for count in (1, 7, len(images))], "logits.pt")
"""


def test_a_network_equals_the_benchmark_authors():
    models = pytest.importorskip("xautodl.models")
    images = torch.randn(6, 3, 8, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for cell in [ALL[0], *shuffled(ALL)[:25]]:
        text = to_string(cell)
        theirs = models.get_cell_based_tiny_net(
            {"name": "infer.tiny", "C": 3, "N": 2, "arch_str": text, "num_classes": 7}
        )
        ours = bench.network(text, channels=3, cells=2, classes=7)
        pairs = list(zip(ours.double().parameters(), theirs.double().parameters(), strict=True))
        for own, other in pairs:
            own.data.copy_(other.data.add_(0.1 * torch.randn_like(other)))
        for mode in (True, False):
            logits, expected = ours.train(mode)(images), theirs.train(mode)(images)[1]
            torch.testing.assert_close(logits, expected, rtol=1e-9, atol=1e-9)
        (logits.square().sum() + expected.square().sum()).backward()
        for own, other in pairs:
            torch.testing.assert_close(*(0 * each if each.grad is None else each.grad for each in (own, other)))


@pytest.mark.parametrize(
    ("space", "arch", "size"), [("nb201", "333133", 73_306 + 5 * 243_040), ("macro", "22212202", 1_985_514)]
)
def test_it_has_the_benchmarks_size(space, arch, size):
    assert sum(map(torch.numel, bench.network(arch, space).parameters())) == size


@pytest.mark.parametrize(
    ("settings", "message"), [({"chanels": 4}, "'channels'"), ({"cells": 0}, "from 1 up"), ({"channels": 10**6}, "512")]
)
def test_a_wrong_size_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        bench.network("333133", **settings)


def typed(*words, settings=()):
    options = [word for key, value in dict(settings).items() for word in ("--set", f"{key}={value}")]
    done = CliRunner().invoke(app, [*map(str, words), *options, "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def test_a_retrained_network_is_exported_and_runs_without_this_package(workplace, in_process):
    found = typed("retrain", to_string(CELL), "--no-mlflow", settings=SHORT)
    assert found["table_test_accuracy"] == bench.query(CELL, "digits", encoding="digits").test["digits"]
    assert (found["steps"], found["test_accuracy"] > 15) == (60, True)
    about = typed("export", found["folder"], "--out", "net.pt2")
    images = load_images("digits")
    pixels = torch.from_numpy(images.test.images).permute(0, 3, 1, 2) / 255
    torch.save(((pixels - about["mean"][0]) / about["std"][0]).contiguous(), "images.pt")
    subprocess.run([sys.executable, "-c", WITHOUT_US], check=True)
    one, seven, every = torch.load("logits.pt")
    torch.testing.assert_close((one, seven), (every[:1], every[:7]), rtol=1e-4, atol=1e-4)
    assert 100 * np.mean(every.argmax(1).numpy() == images.test.labels) == pytest.approx(
        found["test_accuracy"], abs=0.2
    )
    assert str(Path(bench.__file__).parent).encode() not in Path("net.pt2").read_bytes()


def test_retraining_resumes_to_the_same_bits(tmp_path):
    settings = SMALL | {"train.steps": 8, "train.batch_size": 8}
    (spec,) = Planner("cpu").plan(Experiment("retrain", seeds=(0,), settings=settings), "retrain", CELL)
    whole, ticks = execute(spec, tmp_path / "whole"), iter(range(99))
    assert not execute(spec, tmp_path / "parts", should_stop=lambda: next(ticks) == 3).finished
    assert execute(spec, tmp_path / "parts").outcome == whole.outcome
    assert torch.equal(tiny.weights(tmp_path / "whole"), tiny.weights(tmp_path / "parts"))


@pytest.mark.parametrize("space", ["nb201", "macro"])
def test_a_run_folder_stands_for_its_pick(workplace, in_process, space):
    result, folder = tiny.run(workplace, changes={"space.name": space})
    short = {key: value for key, value in SHORT.items() if key != "data.name"} | {"train.steps": 2}
    (row,) = bench.retrain(folder, short, mlflow=False, progress=False).to_dict("records")
    assert (row["selected"], row["data.name"], row["space.name"], row["train.lr"]) == (
        result["selected"],
        "digits",
        space,
        0.1,
    )
    bench.export(folder, "pick.pt2")
    images = load_images("digits")
    (batch,) = Pixels(images, images.train, torch.device("cpu"), torch.float32).fixed_batches(4096, 4096)
    supernet = bench.load(folder)
    exported, inherited = (
        torch.export.load("pick.pt2").module()(batch.images),
        supernet(batch.images, supernet.space.parse(result["selected"])),
    )
    assert (exported - inherited).norm() < 0.05 * inherited.norm()


def test_an_architecture_is_exported_at_the_size_that_is_set(workplace):
    about = typed(
        "export",
        "11111111",
        "--out",
        "net.pt2",
        settings={"space.name": "macro", "network.channels": 2, "data.name": "cifar100"},
    )
    assert (about["weights"], torch.export.load("net.pt2").module()(torch.zeros(3, 3, 32, 32)).shape) == (
        "untrained",
        (3, 100),
    )


def test_mistakes_are_named(workplace):
    _, folder = tiny.run(workplace)
    _, unfinished = tiny.run(workplace, seed=1, should_stop=lambda: True)
    for call, message in [
        (lambda: bench.load(workplace), "Name one of the runs in it"),
        (lambda: bench.load(unfinished), "is unfinished"),
        (lambda: bench.export(folder, "net.onnx"), "ends in .pt2"),
        (lambda: bench.export(folder, "net.pt2", {"network.cells": 2}), "Leave out --set"),
        (lambda: bench.retrain("runs/absent"), "neither a run folder nor"),
        (lambda: bench.retrain(NB201.format(CELL), {"ogl.rank": 2}), "no setting 'ogl.rank'"),
        (lambda: (folder / "checkpoint.pt").unlink() or bench.load(folder), "weights are not there"),
    ]:
        with pytest.raises(UserError, match=message):
            call()


@pytest.mark.parametrize(
    ("data", "space", "counts"),
    [("cifar10", "darts", (192, 96)), ("cifar100", "darts", (96, 192)), ("cifar100", "nb201", (96, 96))],
)
def test_retraining_takes_the_images_that_published_figures_rest_on(data, space, counts):
    images = _with_all_images(replace(tiny.colour_workload().images, name=data), load_space(space))
    assert (len(images.train), len(images.test)) == counts
