"""A connection to a Ray cluster that is already running, and questions to its nodes."""

import logging
import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from methods.errors import UserError

CONNECT_SECONDS, ANSWER_SECONDS = 5, 180


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int


class Cluster:
    def __init__(self, ray: ModuleType) -> None:
        self.ray = ray

    def nodes(self, device: str = "cpu") -> list[Node]:
        """Those that can do runs on this kind of device."""
        nodes = [
            Node(
                each["NodeID"], each["NodeManagerHostname"], *(int(each["Resources"].get(k, 0)) for k in ("CPU", "GPU"))
            )
            for each in self.ray.nodes()
            if each["Alive"]
        ]
        return [node for node in nodes if node.cpus and (device == "cpu" or node.gpus)]

    def ask[Answer](self, device: str, question: Callable[..., Answer], *arguments: Any) -> dict[Node, Answer]:
        """Each node's answer. A question takes no resources, so a busy cluster answers too."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        errors = self.ray.exceptions
        # One call for each process, which then gives back what it has loaded.
        task = self.ray.remote(num_cpus=0, max_calls=1)(question)
        asked = {
            node: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote(
                *arguments
            )
            for node in self.nodes(device)
        }
        answers = {}
        for node, pending in asked.items():
            try:
                answers[node] = self.ray.get(pending, timeout=ANSWER_SECONDS)
            except errors.RayTaskError as error:
                raise UserError(
                    f"The node {node.name} cannot run ogl-bench: {str(error.cause).strip().splitlines()[-1]}. "
                    "Install this version in the environment in which `ray start` runs there."
                ) from None
            except errors.RayError:
                logging.getLogger(__name__).warning("The node %s does not answer, and was not checked.", node.name)
        return answers


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """A connection that the caller has already made with `ray.init` is used, and left open."""
    _require_listening(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise UserError("--ray needs Ray. Install it with `pip install ray`.") from None
    if ray.is_initialized():
        yield Cluster(ray)
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error} Check it with `ray status`.") from None
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()


def _require_listening(address: str) -> None:
    """Ray itself tries a dead address for minutes, and starts a new cluster for some that it does not know."""
    if address == "auto":
        return
    match = re.fullmatch(r"(?:ray://)?\[?([^/\s\[\]]+)\]?:(\d{1,5})", address)
    if match is None or int(match[2]) >= 2**16:
        raise UserError(f"--ray {address} is not the address of a cluster. Give auto, HOST:PORT or ray://HOST:PORT.")
    try:
        socket.create_connection((match[1], int(match[2])), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"No Ray cluster answers at {address}: {error}. Start one with `ray start --head`, or correct the address."
        ) from None
