"""`python -m tests.running.two_nodes OUT`: two runs on two Ray nodes, of which one loses its worker.

It is meant for a network namespace of its own, since Ray listens on every interface.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster

from bench.running.options import Options
from bench.running.runner import Runner
from tests.running.tiny import experiment, saved_step

CHANGES = {"train.steps": 100}
NODE = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}


def kill_worker_of(folder):
    """Ray's process, which is the parent of the run's, and then the run's own."""
    log = str(folder / "log.txt")
    for process in psutil.Process().children(recursive=True):
        if process.status() != psutil.STATUS_ZOMBIE and log in [each.path for each in process.open_files()]:
            parent = process.parent()
            parent.kill()
            process.kill()
            return
    raise LookupError("the run has no process")


def main(out):
    cluster = Cluster()
    cluster.add_node(include_dashboard=False, **NODE)
    cluster.add_node(**NODE)
    runner = Runner(Options(out, ray=cluster.address, checkpoint_seconds=0, mlflow=False))
    victim, other = runner.planner.plan(experiment("randomnas", "0,1", CHANGES))
    steps, killed_at = [], []

    def watch(event):
        if event["phase"] == "training":
            steps.append(event["done"])
        if not killed_at and saved_step(runner.folder(victim)) > 2:
            kill_worker_of(runner.folder(victim))
            killed_at.append(len(steps))

    with runner, ThreadPoolExecutor() as threads:
        slots, elsewhere = runner.pool.slots(1), threads.submit(runner.run, [other])
        runner.run_one(victim, 0, watch)
        elsewhere.result()
    (out / "seen.json").write_text(json.dumps({"slots": slots, "steps": steps, "kills": len(killed_at)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
