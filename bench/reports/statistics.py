"""Means over seeds, their differences, and winners, with intervals that hold for few seeds."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.special import stdtr, stdtrit

ERROR_RATE = 0.05
FALSE_WINNER_RATE = 0.04
"""With two methods this bound is reached, so it stays below 5% to leave room for seeds that are not quite normal."""
FEWEST_SEEDS_FOR_A_VERDICT = 3
"""Two accuracies on a few hundred images agree by chance too often for their spread to be trusted."""
STOPPING_ALLOWANCE = 2.0
"""Whoever stops at a narrow interval tends to stop where the spread is low by luck. So the error then grows by this
over the degrees of freedom, which by simulation is the least that restores 95%."""
ROUNDING = 1e-9

BySeed = Mapping[int, float]


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error, which is NaN for a single value. A difference has the smaller row's `count`."""

    mean: float
    error: float
    degrees: float
    count: int
    stopped: bool = False
    """Whether the values themselves decided how many there are."""

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(self.degrees, 1 - ERROR_RATE / 2)) * self._scale

    @property
    def deviation(self) -> float:
        """Of a mean: the sample standard deviation of its values."""
        return self.error * math.sqrt(self.count)

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    @property
    def p_value(self) -> float:
        """Two-sided, against zero. It is 1 where there are too few seeds for a verdict."""
        if self.count < FEWEST_SEEDS_FOR_A_VERDICT or abs(self.mean) < ROUNDING:
            return 1.0
        return 2 * float(stdtr(self.degrees, -abs(self.mean) / self._scale)) if self.error else 0.0

    @property
    def differs_from_zero(self) -> bool:
        return self.p_value < ERROR_RATE

    @property
    def _scale(self) -> float:
        return self.error * (1 + STOPPING_ALLOWANCE / self.degrees if self.stopped else 1)


def estimate(values: Collection[float], *, stopped: bool = False) -> Estimate | None:
    """The mean with Student's interval."""
    if not values:
        return None
    count = len(values)
    if count == 1:
        return Estimate(fmean(values), math.nan, math.nan, count)
    return Estimate(fmean(values), math.sqrt(_variance(values) / count), count - 1, count, stopped)


def difference(first: BySeed, second: BySeed, *, paired: bool, stopped: bool = False) -> Estimate | None:
    """The mean of all the first's seeds minus that of all the second's, with Welch's interval.

    If `paired`, and the two share most of the smaller one's seeds, the luck that they share is taken out of the error.
    On equal seeds that is the paired t interval. Only the seeds decide which applies, never the values.
    """
    if not first or not second:
        return None
    mean, count = fmean(first.values()) - fmean(second.values()), min(len(first), len(second))
    if count == 1:
        return Estimate(mean, math.nan, math.nan, count)
    shared = [seed for seed in first if seed in second]
    is_enough = len(shared) >= FEWEST_SEEDS_FOR_A_VERDICT or first.keys() == second.keys()
    if paired and is_enough and 2 * len(shared) > count:
        # Each seed adds an independent term to the difference: one from both rows, or from the only row that has it.
        variance = len(shared) * _variance([first[seed] / len(first) - second[seed] / len(second) for seed in shared])
        variance += sum((len(row) - len(shared)) * _variance(row.values()) / len(row) ** 2 for row in (first, second))
        return Estimate(mean, math.sqrt(variance), len(shared) - 1, count, stopped)
    parts = [(_variance(row.values()) / len(row), len(row) - 1) for row in (first, second)]
    variance = sum(part for part, _ in parts)
    degrees: float = count - 1
    # Welch's interval trusts the variances. With one from two seeds, it would cover as little as 88%.
    if variance and count >= FEWEST_SEEDS_FOR_A_VERDICT:
        degrees = 1 / sum((part / variance) ** 2 / own for part, own in parts)
    return Estimate(mean, math.sqrt(variance), degrees, count, stopped)


def survivors[Key](differences: Mapping[Key, Estimate | None]) -> set[Key]:
    """Those that differ from zero after Holm's correction for all that can be tested."""
    tested = {
        key: each.p_value for key, each in differences.items() if each and each.count >= FEWEST_SEEDS_FOR_A_VERDICT
    }
    found: set[Key] = set()
    for key in sorted(tested, key=tested.__getitem__):
        if tested[key] * (len(tested) - len(found)) >= ERROR_RATE:
            break
        found.add(key)
    return found


def winner(contenders: Sequence[BySeed], *, paired: bool, stopped: bool = False) -> int | None:
    """The position of the contender that is shown to be higher than every other, if there is one.

    Each of k contenders must pass all of its one-sided tests at level 4% / k. So the chance of naming one that is not
    the best is at most 4%, however the tests depend on each other.
    """
    if len(contenders) < 2:
        return None
    best = max(range(len(contenders)), key=lambda position: fmean(contenders[position].values()))
    rivals = (rival for position, rival in enumerate(contenders) if position != best)
    leads = (difference(contenders[best], rival, paired=paired, stopped=stopped) for rival in rivals)
    return best if all(lead and lead.p_value / 2 < FALSE_WINNER_RATE / len(contenders) for lead in leads) else None


def _variance(values: Collection[float]) -> float:
    mean = fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
