"""How reports name and round each metric, and which metrics they show together."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.reports.records import Run

DATASET_TITLES = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "imagenet16": "ImageNet16-120"}


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    digits: int
    unit: float = 1
    better: int = 0
    """1 if higher is better and -1 if lower is. A cost or a control has no best value."""


TAU = Metric("kendall_tau", "Tau", 3, better=1)
TAU_BOUNDS = (Metric("kendall_tau_low", "From", 3), Metric("kendall_tau_high", "To", 3))
TOP_TAU = Metric("tau_top20", "Tau, top 20%", 3, better=1)
EQUAL_SIZE_TAU = Metric("tau_equal_size", "Tau, equal size", 3, better=1)
EQUAL_SIZE_PAIRS = Metric("equal_size_pairs", "Pairs of equal size", 0)
SPEARMAN = Metric("spearman", "Spearman", 3, better=1)
PRECISION = Metric("precision_top5", "Precision, top 5%", 3, better=1)
TUNING_TAU = Metric("valid_kendall_tau", "Validation tau", 3, better=1)
OTHER_TAUS = (
    Metric("kendall_tau_accuracy", "Tau by accuracy", 3, better=1),
    Metric("kendall_tau_loss", "Tau by loss", 3, better=1),
    Metric("kendall_tau_probe", "Tau by probe", 3, better=1),
    Metric("kendall_tau_reporting", "Tau, never tuned on", 3, better=1),
)
INHERITED_ACCURACY = Metric("selected_valid_accuracy", "Pick, inherited (%)", 2, better=1)

PEAK_DROP = Metric("peak_drop", "Peak drop", 2, better=-1)
FORGETTING = Metric("forgetting", "Forgetting (points)", 2, better=-1)
FINAL_ACCURACY = Metric("final_accuracy", "Final accuracy (%)", 2, better=1)

TRAIN_SECONDS = Metric("train_seconds", "Train (s)", 0)
PASSES = Metric("forward_passes", "Passes", 0)
COSTS = (
    Metric("steps", "Steps", 0),
    Metric("forward_passes", "Forward", 0),
    Metric("backward_passes", "Backward", 0),
    TRAIN_SECONDS,
    Metric("scoring_seconds", "Score (s)", 0),
    Metric("selection_seconds", "Select (s)", 0),
    Metric("peak_memory_bytes", "Memory (MiB)", 0, 2**20),
    Metric("method_state_bytes", "State (MiB)", 2, 2**20),
)


def pick_accuracy(dataset: str, title: str = "Pick (%)") -> Metric:
    return Metric(f"test_accuracy_{dataset}", title, 2, better=1)


def regret(dataset: str, title: str = "Regret") -> Metric:
    return Metric(f"regret_{dataset}", title, 2, better=-1)


def retrained_error(dataset: str) -> Metric:
    return Metric(f"retrained_error_{dataset}", f"{DATASET_TITLES.get(dataset, dataset)} error (%)", 2, better=-1)


def retrained_errors(runs: Iterable[Run]) -> list[Metric]:
    return list(map(retrained_error, sorted({dataset for run in runs for dataset in run.recipes})))


def picks_on(datasets: list[str]) -> list[Metric]:
    """The pick's test accuracy and its regret on each data set."""
    return [
        metric for name in datasets for metric in (pick_accuracy(name, DATASET_TITLES.get(name, name)), regret(name))
    ]


def lags(runs: Iterable[Run]) -> list[int]:
    """The lags at which forgetting was measured, shortest first."""
    keys = {key for run in runs for key in run.metrics}
    return sorted(int(match[1]) for key in keys if (match := re.fullmatch(r"forgetting_accuracy_lag(\d+)", key)))


def fall(lag: int) -> Metric:
    return Metric(f"forgetting_accuracy_lag{lag}", f"Fall, lag {lag}", 2, better=-1)


def control_fall(lag: int) -> Metric:
    return Metric(f"control_{fall(lag).key}", f"Control, lag {lag}", 2)


def recorded(runs: Sequence[Run]) -> list[Metric]:
    """Every metric that any of the runs has. One that reports do not know goes by its key."""
    keys = dict.fromkeys(key for run in runs for key in run.metrics)
    known = [*COSTS, PASSES, TAU, TOP_TAU, EQUAL_SIZE_TAU, SPEARMAN, PRECISION, TUNING_TAU, *OTHER_TAUS]
    known += [EQUAL_SIZE_PAIRS, INHERITED_ACCURACY, PEAK_DROP, FORGETTING, FINAL_ACCURACY]
    known += [metric for lag in lags(runs) for metric in (fall(lag), control_fall(lag))]
    for name, title in DATASET_TITLES.items():
        known += [pick_accuracy(name, f"Pick, {title} (%)"), regret(name, f"Regret, {title}")]
    known += [pick_accuracy(runs[0].data.name), regret(runs[0].data.name), *retrained_errors(runs)]
    by_key = {metric.key: metric for metric in known}
    return [by_key.get(key, Metric(key, key, 3)) for key in keys]


def compared_metrics(runs: Sequence[Run]) -> list[Metric]:
    """The few metrics on which methods are tested against each other. The first is the one that ranks them."""
    run = runs[0]
    if run.kind == "forget":
        return [FORGETTING, FINAL_ACCURACY]
    quality = (
        [TUNING_TAU if run.is_tuning else TAU, pick_accuracy(run.data.name)] if run.table else [INHERITED_ACCURACY]
    )
    return [*quality, *map(fall, lags(runs)[-1:]), PEAK_DROP]
