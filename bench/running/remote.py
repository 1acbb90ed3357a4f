"""Runs on the nodes of a Ray cluster, which share the run folders and the data with this machine."""

import logging
import math
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from bench.data.images import NAMES
from bench.data.official import OFFICIAL
from bench.experiments.plan import Planner
from bench.fetching.folder import data_folder
from bench.running import node
from bench.running.cluster import connect
from bench.running.options import Options
from bench.running.process import Event
from bench.runs import folder as files
from bench.runs.record import Record
from bench.runs.spec import RunSpec
from methods.errors import UserError

ATTEMPTS = 4
POLL_SECONDS = 0.5


class ClusterPlanner(Planner):
    """Plans for the cluster's hardware, which this machine need not have."""

    def __init__(self, address: str, device: str, out: Path | None = None, deadline: float = math.inf) -> None:
        super().__init__("cpu", out, deadline)
        self.address, device = address, device.strip().lower()
        if device not in ("auto", "cpu", "cuda"):
            raise UserError(f"--device {device} cannot go with --ray, which places the runs. Choose auto, cpu or cuda.")
        with connect(address) as cluster:
            self.device = device if device != "auto" else "cuda" if cluster.nodes("cuda") else "cpu"
            if not cluster.nodes(self.device):
                what = "a CPU" if self.device == "cpu" else "both a CPU and a GPU"
                raise UserError(f"No node of the cluster at {address} offers {what}. Add one, or change --device.")

    @cached_property
    def precision(self) -> str:
        """One for all nodes, so that a run is the same run wherever it lands."""
        with connect(self.address) as cluster:
            answers = cluster.ask(self.device, node.precision, self.device)
        for each, answer in answers.items():
            if answer is None:
                raise UserError(
                    f"PyTorch can use no GPU on {each.name}. Install a build for its cards, or use --device cpu."
                )
        return "bf16" if set(answers.values()) == {"bf16"} else "fp32"

    def _native_precision(self) -> str:
        return self.precision

    def _warn_of_precision(self, precision: str) -> None:
        """This machine's hardware says nothing of the cluster's."""


class RayPool:
    def __init__(self, address: str, device: str, options: Options) -> None:
        self.device, self.options = device, options
        self.shared: set[Path] = set()
        self.guard = threading.Lock()
        with ExitStack() as opened:
            self.cluster = opened.enter_context(connect(address))
            with tempfile.NamedTemporaryFile(dir=options.out.resolve(), prefix=".is-it-shared-") as token:
                self._require_shared([Path(token.name)], f"--out {options.out}")
            self.actor = self.cluster.ray.remote(node.RemoteRun)
            self._opened = opened.pop_all()

    def slots(self, threads: int) -> int:
        nodes, per_gpu = self.cluster.nodes(self.device), self.options.runs_per_gpu()
        room = sum(
            each.cpus // threads if self.device == "cpu" else min(each.cpus // threads, each.gpus * per_gpu)
            for each in nodes
        )
        if not room:
            raise UserError(f"No node of the cluster has {threads} CPUs for a run. Lower train.threads, or add a node.")
        return self.options.jobs or room

    def launch(
        self, spec: RunSpec, folder: Path, slot: int, listener: Callable[[Event], None], should_stop: Callable[[], bool]
    ) -> Record | None:
        self._require_shared(inputs(spec), "the data")
        errors = self.cluster.ray.exceptions
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return self._attempt(spec, folder, listener, should_stop)
            except (errors.RayError, ChildProcessError) as error:
                cause = str(error).strip().partition("\n")[0]
                if attempt == ATTEMPTS or should_stop():
                    break
                logging.getLogger(__name__).warning("%s lost its worker, and goes on from its checkpoint.", folder.name)
        raise ChildProcessError(f"It lost its worker in attempt {attempt} of {ATTEMPTS}. {cause}")

    def close(self) -> None:
        self._opened.close()

    def _attempt(
        self, spec: RunSpec, folder: Path, listener: Callable[[Event], None], should_stop: Callable[[], bool]
    ) -> Record | None:
        ray, options = self.cluster.ray, self.options
        gpus = 0 if self.device == "cpu" else options.gpus_per_run or 1
        run = self.actor.options(num_cpus=spec.config["train"]["threads"], num_gpus=gpus).remote(
            spec, folder.resolve(), options.checkpoint_seconds, Path.cwd(), data_folder()
        )
        try:
            answer = run.poll.remote(False, 0)
            while not ray.wait([answer], timeout=POLL_SECONDS)[0]:
                # It is still waiting for room on the cluster.
                if should_stop():
                    return files.find_record(folder) or Record.begun(spec)
            while True:
                events, is_over, ending = ray.get(answer)
                for event in events:
                    listener(event)
                if isinstance(ending, BaseException):
                    raise ending
                if is_over:
                    return ending
                answer = run.poll.remote(should_stop(), POLL_SECONDS)
        finally:
            with suppress(ray.exceptions.RayError):
                ray.kill(run)

    def _require_shared(self, paths: Sequence[Path], what: str) -> None:
        with self.guard:
            if not (unchecked := sorted(set(paths) - self.shared)):
                return
            for each, absent in self.cluster.ask(self.device, node.missing, unchecked).items():
                if absent:
                    raise UserError(
                        f"The node {each.name} does not see {absent[0]}. "
                        f"Put {what} on a file system that every node mounts at the same path."
                    )
            self.shared.update(unchecked)


def inputs(spec: RunSpec) -> list[Path]:
    """The files and folders of this machine that the run may read."""
    name, table = spec.config["data"]["name"], spec.config["data"]["table"]
    named = [text for text in (name, table) if text not in (*NAMES, "auto", "none")]
    if (file := spec.config["space"]["name"].rpartition(":")[0]).endswith(".py"):
        named.append(file)
    paths = [Path(text).expanduser().resolve() for text in named]
    if (name in OFFICIAL or (name not in NAMES and spec.table and table == "auto")) and data_folder().is_dir():
        paths += [path for path in data_folder().iterdir() if not path.name.startswith(".")]
    return [path for path in paths if path.exists()]
