"""The training of a ranking run, and what is measured meanwhile. Runs that differ only afterwards can share it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from bench.jobs.job import Job, Tick
from bench.measuring.monitor import Monitor
from bench.spaces.space import Architecture
from methods.contract import Route

_CLOCKS = ("train", "monitoring", "compile")


class SupernetTraining:
    def __init__(self, job: Job, scored: Sequence[Architecture], truth: np.ndarray | None) -> None:
        config, self.job = job.config, job
        job.prove_fast_path(config.train, job.parts)
        self.trainer = job.new_trainer(config.train, job.parts)
        self.monitor = Monitor(
            config.monitor,
            job.scorer(self.trainer.supernet, config.monitor.images),
            scored[: config.monitor.panel],
            None if truth is None else truth[: config.monitor.panel],
            config.evaluation.score,
            self.trainer.context.steps,
            job.spec.seed,
        )
        self.is_monitored = config.monitor.enabled
        self.conditions = self.monitor.conditions(config.evaluation)
        self.trained: dict[str, Any] | None = None
        """The state before the pick."""
        self.about: dict[str, Any] = {}
        """Entries for the record."""

    def run(self, tick: Tick) -> None:
        self.job.train(tick, self._measure)
        self.trained = self.trained or self.trainer.state_dict()

    def _measure(self, step: int, routes: Sequence[Route]) -> None:
        if self.is_monitored and step in self.monitor.due:
            with self.job.clocks.running("monitoring"):
                self.job.log(step, self.monitor.measure(step, routes[0]))

    def take_over(self, state: dict[str, Any], origin: str) -> None:
        """From the checkpoint of a finished run with the same training. Its cost counts as this run's too."""
        self.load_state_dict(state)
        unlike = tuple(name for name, found in self.conditions.items() if state["conditions"][name] != found)
        self.monitor.forget(unlike)
        self.job.curves = [point for point in state["curves"] if not point[1].startswith(unlike)]
        self.job.clocks.seconds |= {name: spent for name, spent in state["clocks"].items() if name in _CLOCKS}
        notice = f"It uses the supernet of {origin}, and did not train again."
        if unlike and self.is_monitored:
            notice += " What was measured during that training with other settings is left out: --force trains anew."
        self.about = {"notice": notice}
        # A later run must not take what is missing here for what it would have measured.
        self.conditions |= dict.fromkeys(unlike, "")

    def keep_changed_weights(self) -> None:
        """After the pick, so that the saved supernet is the one that is scored."""
        before, now = (self.trained or {})["supernet"], self.trainer.supernet.state_dict()
        if before.keys() != now.keys() or not all(torch.equal(before[name], now[name]) for name in now):
            self.trained = self.trainer.state_dict()
            self.about["training"] = None

    def metrics(self) -> dict[str, float]:
        return self.monitor.summary() if self.is_monitored else {}

    def fields(self) -> dict[str, Any]:
        return self.job.notices() | self.about

    def state_dict(self) -> dict[str, Any]:
        return {
            "trainer": self.trained or self.trainer.state_dict(),
            "monitor": self.monitor.state_dict(),
            "conditions": dict(self.conditions),
            "about": dict(self.about),
            "altered_by": self.job.spec.locators if self.trainer.supernet.is_altered() else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        self.monitor.load_state_dict(state["monitor"])
        self.about = state.get("about", {})
        self.conditions |= {name: found for name, found in state.get("conditions", {}).items() if not found}
