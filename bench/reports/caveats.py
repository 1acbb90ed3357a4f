"""Figures that must not be taken at face value, and the words that mark them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from bench.reports.metrics import EQUAL_SIZE_PAIRS, EQUAL_SIZE_TAU, INHERITED_ACCURACY, TAU, TUNING_TAU, Metric
from bench.reports.records import Run
from bench.reports.rows import Row
from bench.reports.statistics import ROUNDING, Estimate

UNINFORMATIVE, NEAR_CHANCE = "uninformative", "near chance"
NEAR_CHANCE_POINTS = 10
FEWEST_ARCHITECTURES = 20
FEWEST_PAIRS = 100

_CORRELATION = r"(valid_)?(kendall_tau|tau_|spearman)"
_RANGES = {
    _CORRELATION: (-1, 1),
    r"(valid_)?precision_": (0, 1),
    r"(control_)?forgetting($|_accuracy)": (-100, 100),
    r".*accuracy|regret_|peak_drop": (0, 100),
    r".*(_seconds|_bytes|_passes|_pairs|steps|architectures)$": (0, math.inf),
}
"""By the start of a metric's key. The first match counts."""
_CLASSES = {"cifar10": 10, "cifar100": 100, "imagenet16": 120, "digits": 10}
"""For records without `chance_accuracy`."""


def is_uninformative(found: Estimate | None, key: str, *, is_difference: bool = False) -> bool:
    """Whether the interval holds impossible values, or is wider than the metric's whole range."""
    if found is None:
        return False
    low, high = next((ends for start, ends in _RANGES.items() if re.match(start, key)), (-math.inf, math.inf))
    span = high - low
    if is_difference:
        low, high = -span, span
    return found.low < low - ROUNDING or found.high > high + ROUNDING or 2 * found.margin > span


def is_near_chance(run: Run) -> bool:
    """Whether the run has a tau, and its architectures are under twice as accurate as a guess and within ten points."""
    classes = _CLASSES.get(run.data.name)
    chance = run.metric("chance_accuracy") or (classes and 100 / classes)
    # Older records have only the pick's accuracy, which is among the supernet's best.
    accuracy = run.metric("median_accuracy" if "median_accuracy" in run.metrics else INHERITED_ACCURACY.key)
    if not chance or accuracy is None or all(run.metric(tau.key) is None for tau in (TAU, TUNING_TAU)):
        return False
    return accuracy < chance + min(chance, NEAR_CHANCE_POINTS)


def runs_near_chance(row: Row) -> int:
    return sum(map(is_near_chance, row.finished))


def rests_on_chance(key: str, *rows: Row) -> bool:
    """Whether the metric is a rank correlation, and a run of any of the rows is near chance."""
    return bool(re.match(_CORRELATION, key)) and any(map(runs_near_chance, rows))


def equal_size_column(measured: Iterable[Mapping[str, float | None]]) -> list[Metric]:
    """Empty if it rests on a few pairs. Seeds may order those alike, and their interval would look precise."""
    counts = [each.get(EQUAL_SIZE_PAIRS.key) for each in measured]
    return [] if any(count is not None and count < FEWEST_PAIRS for count in counts) else [EQUAL_SIZE_TAU]


def marked(text: str, marks: Sequence[str]) -> str:
    return f"{text} ({', '.join(marks)})" if marks else text
