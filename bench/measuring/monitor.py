"""Ranking and forgetting while a supernet trains."""

import copy
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from bench.files import digest
from bench.measuring.ranking import kendall_tau
from bench.measuring.scoring import Scorer, declared, oriented
from bench.measuring.settings import EvaluationSettings, MonitorSettings
from bench.spaces.space import Architecture
from bench.training.randomness import stream
from methods.contract import Route


def spread(count: int, last: int) -> set[int]:
    """Up to `count` evenly spaced steps that end at `last`."""
    count = min(count, last)
    return {round(last * point / count) for point in range(1, count + 1)}


class Monitor:
    """It only reads the weights, and draws from a stream of its own, so it cannot change the training."""

    def __init__(
        self,
        settings: MonitorSettings,
        scorer: Scorer,
        panel: Sequence[Architecture],
        panel_truth: np.ndarray | None,
        score: str,
        steps: int,
        seed: int,
    ) -> None:
        self.scorer, self.panel, self.score, self.seed = scorer, panel, score, seed
        self.space, self.rules, self.panel_truth = scorer.supernet.space, scorer.supernet.rules, panel_truth
        self.lags = sorted({lag for lag in settings.lags if lag < steps})
        self.panel_steps = spread(settings.panel_points, steps)
        self.lag_starts = spread(settings.lag_points, steps - self.lags[-1]) if self.lags else set()
        self.due = self.panel_steps | {start + lag for start in self.lag_starts for lag in (0, *self.lags)}
        self.peaks = [0.0] * len(panel)
        self.followed: dict[int, dict[str, tuple[Architecture, float, float]]] = {}
        self.readings: dict[str, list[float]] = {}

    def measure(self, step: int, trained: Route) -> dict[str, float]:
        """Call after each step that is in `due`. Returns values for the curves."""
        values = self._measure_panel() if step in self.panel_steps else {}
        for lag in self.lags:
            if step - lag in self.followed:
                values |= self._measure_lag(step - lag, lag)
        if step in self.lag_starts:
            self._follow(step, self.rules.derive(trained.double()) if isinstance(trained, Tensor) else trained)
        for name, value in values.items():
            self.readings.setdefault(name, []).append(value)
        return values

    def summary(self) -> dict[str, float]:
        means = {name: fmean(values) for name, values in self.readings.items() if "_lag" in name}
        return means | {name: values[-1] for name, values in self.readings.items() if name == "peak_drop"}

    def conditions(self, evaluation: EvaluationSettings) -> dict[str, str]:
        """By the start of its name: a digest of what a reading depends on, beside the training and `monitor.*`."""
        scoring = evaluation.model_dump(include={"batch_size", "batch_norm", "calibration_images"})
        panel, truth = [scoring, list(self.panel)], None if self.panel_truth is None else self.panel_truth.tolist()
        return {
            **dict.fromkeys(("forgetting_", "control_forgetting_"), digest(scoring)),
            **dict.fromkeys(("panel_accuracy", "peak_drop"), digest(panel)),
            "panel_tau": digest([panel, self.score, truth]),
        }

    def forget(self, starts: tuple[str, ...]) -> None:
        self.readings = {name: values for name, values in self.readings.items() if not name.startswith(starts)}

    def _measure_panel(self) -> dict[str, float]:
        scores = list(self.scorer.each(self.panel, probe=self.score in ("probe", "smoothed")))
        accuracies = oriented(scores, "accuracy")
        self.peaks = np.maximum(self.peaks, accuracies).tolist()
        values = {"panel_accuracy": fmean(accuracies), "peak_drop": fmean(self.peaks - accuracies)}
        ranked = declared(self.score, self.space, self.panel, scores)
        tau = None if self.panel_truth is None else kendall_tau(ranked, self.panel_truth)
        return values if tau is None else values | {"panel_tau": tau}

    def _follow(self, step: int, trained: Architecture) -> None:
        rng = stream(self.seed, "measuring", step)
        control = trained
        while self.space.live(control) == self.space.live(trained):
            control = self.rules.sample(rng)
        pair = {"": trained, "control_": control}
        self.followed[step] = {
            prefix: (architecture, scores.accuracy, scores.loss)
            for (prefix, architecture), scores in zip(
                pair.items(), self.scorer.each([trained, control], probe=False), strict=True
            )
        }

    def _measure_lag(self, start: int, lag: int) -> dict[str, float]:
        before = self.followed[start]
        values = {}
        now = self.scorer.each([architecture for architecture, _, _ in before.values()], probe=False)
        for (prefix, (_, accuracy, loss)), scores in zip(before.items(), now, strict=True):
            values[f"{prefix}forgetting_accuracy_lag{lag}"] = accuracy - scores.accuracy
            values[f"{prefix}forgetting_loss_lag{lag}"] = scores.loss - loss
        return values

    def state_dict(self) -> dict[str, Any]:
        return copy.deepcopy({"peaks": self.peaks, "followed": self.followed, "readings": self.readings})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.peaks, self.followed, self.readings = state["peaks"], state["followed"], state["readings"]
