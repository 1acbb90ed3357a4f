"""Means over seeds, paired differences and winners, with intervals that hold for few seeds."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from scipy.special import stdtrit

ERROR_RATE = 0.05
FALSE_WINNER_RATE = 0.04
"""With two methods this bound is reached, so it stays below 5% to leave room for seeds that are not quite normal."""
FEWEST_SEEDS_FOR_A_VERDICT = 3

BySeed = Mapping[int, float]


@dataclass(frozen=True)
class Estimate:
    """A mean, and half the width of its interval, which is NaN for a single value."""

    mean: float
    margin: float
    count: int

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    @property
    def differs_from_zero(self) -> bool:
        # Two accuracies on a few hundred images agree by chance too often for their spread to be trusted.
        return self.count >= FEWEST_SEEDS_FOR_A_VERDICT and abs(self.mean) > self.margin


def estimate(values: Collection[float], error_rate: float = ERROR_RATE) -> Estimate | None:
    """The mean with Student's interval."""
    if not values:
        return None
    count, mean = len(values), fmean(values)
    if count == 1:
        return Estimate(mean, math.nan, count)
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
    return Estimate(mean, _quantile(count - 1, error_rate) * math.sqrt(variance / count), count)


def paired_differences(pairs: Sequence[tuple[BySeed, BySeed]]) -> list[Estimate | None]:
    """First minus second on the seeds that both have. The intervals hold all at once (Bonferroni)."""
    differences = [_subtract(*pair) for pair in pairs]
    tests = max(1, sum(len(each) > 1 for each in differences))
    return [estimate(each, ERROR_RATE / tests) for each in differences]


def winner(contenders: Sequence[BySeed]) -> int | None:
    """The position of the contender that is shown to be higher than every other, if there is one.

    Each of k contenders must pass all of its one-sided paired tests at level 4% / k. So the chance of naming one that
    is not the best is at most 4%, however the contenders depend on each other.
    """
    if len(contenders) < 2:
        return None
    best = max(range(len(contenders)), key=lambda position: fmean(contenders[position].values()))
    rivals = (rival for position, rival in enumerate(contenders) if position != best)
    leads = (estimate(_subtract(contenders[best], rival), 2 * FALSE_WINNER_RATE / len(contenders)) for rival in rivals)
    return best if all(lead and lead.differs_from_zero and lead.mean > 0 for lead in leads) else None


def _subtract(first: BySeed, second: BySeed) -> list[float]:
    return [value - second[seed] for seed, value in first.items() if seed in second]


@cache
def _quantile(degrees: int, error_rate: float) -> float:
    return float(stdtrit(degrees, 1 - error_rate / 2))
