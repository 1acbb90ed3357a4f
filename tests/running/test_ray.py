import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.running import node, remote
from bench.running.cluster import Cluster
from bench.running.execute import execute
from bench.running.options import Options
from bench.running.runner import Runner
from methods.errors import UserError
from tests.running.tiny import bits, experiment, plan

# With process ids of its own too, so that all of Ray ends with the script.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]


class FakeCluster(Cluster):
    """Each node is its resources, its precision, and a test of whether it sees a path."""

    def __init__(self, nodes):
        self.described = nodes
        listed = [
            {"NodeID": name, "NodeManagerHostname": name, "Resources": each[0], "Alive": name != "dead"}
            for name, each in nodes.items()
        ]
        errors = SimpleNamespace(RayError=ConnectionAbortedError)
        super().__init__(SimpleNamespace(nodes=lambda: listed, remote=lambda actor: actor, exceptions=errors))

    def ask(self, device, question, argument):
        def answer(resources, precision, sees):
            if question is node.precision:
                return precision
            return node.missing(argument) or [path for path in argument if not sees(path)]

        return {each: answer(*self.described[each.name]) for each in self.nodes(device)}


def a_node(cpus=4, gpus=0, precision="bf16", sees=lambda path: True):
    return {"CPU": cpus, "GPU": gpus}, precision, sees


@pytest.fixture
def runner_on(monkeypatch, tmp_path):
    def make(nodes, **options):
        monkeypatch.setattr(remote, "connect", lambda address: nullcontext(FakeCluster(nodes)))
        return Runner(Options(tmp_path / "out", ray="head:6379", mlflow=False, progress=False, **options))

    return make


def test_two_nodes_with_a_worker_killed_give_the_local_bits(tmp_path):
    if not find_spec("ray"):
        pytest.skip("needs the ray extra")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace of its own, through `unshare` and `ip`")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        script = subprocess.run(
            [*ISOLATED, sys.executable, "-m", "tests.running.two_nodes", tmp_path],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"RAY_TMPDIR": scratch},
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert script.returncode == 0, script.stderr
    assert "lost its worker" in script.stderr
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert (seen["slots"], seen["kills"]) == (2, 1)
    assert seen["steps"].count(1) == 1, "it started again instead of going on"
    for spec in plan("randomnas", "0,1", {"train.steps": 100}):
        execute(spec, tmp_path / "local" / spec.id)
        assert bits(tmp_path / spec.folder_name) == bits(tmp_path / "local" / spec.id)


@pytest.mark.parametrize(("older", "expected"), [("bf16", "bf16"), ("fp32", "fp32")])
def test_a_machine_without_a_gpu_plans_for_the_cards_of_the_cluster(runner_on, older, expected):
    nodes = {"new": a_node(gpus=1), "old": a_node(gpus=1, precision=older), "plain": a_node(precision="fp32")}
    (spec,) = runner_on(nodes).planner.plan(experiment(changes={"train.precision": "auto"}))
    assert (spec.device, spec.config["train"]["precision"]) == ("cuda", expected)


def test_slots_are_what_fits_on_each_node(runner_on):
    nodes = {"head": a_node(0, 8), "cores": a_node(16, 1), "cards": a_node(3, 2), "dead": a_node(64, 8)}
    with runner_on(nodes, gpus_per_run=0.3) as runner:
        assert [runner.pool.slots(1), runner.pool.slots(2)] == [3 + 3, 3 + 1]
    with runner_on(nodes, device="cpu") as runner:
        assert runner.pool.slots(2) == 8 + 1
        with pytest.raises(UserError, match="32 CPUs"):
            runner.pool.slots(32)


@pytest.mark.parametrize(
    ("one", "device", "message"),
    [
        (a_node(), "cuda", "both a CPU and a GPU"),
        (a_node(gpus=2), "cuda:1", "cannot go with --ray"),
        (a_node(gpus=1, precision=None), "cuda", "can use no GPU on far"),
    ],
)
def test_a_device_that_the_cluster_lacks_is_refused(runner_on, one, device, message):
    with pytest.raises(UserError, match=message):
        runner_on({"far": one}, device=device).planner.plan(experiment(changes={"train.precision": "auto"}))


def test_an_output_folder_that_a_node_does_not_share_is_refused(runner_on, tmp_path):
    runner = runner_on({"near": a_node(), "far": a_node(sees=Path.is_dir)})
    with pytest.raises(UserError, match=r"far does not see .* Put --out"), runner:
        pass
    assert not list((tmp_path / "out").iterdir())


def test_data_that_a_node_does_not_share_is_refused(runner_on, data_folder):
    (data_folder / "cifar-10-batches-bin").mkdir()
    (spec,) = plan()
    spec = replace(spec, config=spec.config | {"data": spec.config["data"] | {"name": "cifar10"}})
    runner = runner_on({"far": a_node(sees=lambda path: data_folder not in path.parents)})
    with runner, pytest.raises(UserError, match=r"cifar-10-batches-bin\. Put the data"):
        runner.run([spec])


def test_a_run_that_always_loses_its_worker_is_given_up(runner_on, monkeypatch):
    def die(*arguments):
        raise ChildProcessError("Its process ended with status -9")

    monkeypatch.setattr(remote.RayPool, "_attempt", die)
    with runner_on({"far": a_node()}) as runner:
        (result,) = runner.run(plan())
    assert result.status == "unfinished"
    assert "attempt 4 of 4. Its process ended with status -9" in result.error


def test_a_wrong_address_is_refused_without_starting_ray(tmp_path):
    with socket.socket() as closed, pytest.raises(UserError, match="No Ray cluster answers"):
        closed.bind(("127.0.0.1", 0))
        Runner(Options(tmp_path, ray=f"127.0.0.1:{closed.getsockname()[1]}"))
    with pytest.raises(UserError, match="not the address of a cluster"):
        Runner(Options(tmp_path, ray="local"))
