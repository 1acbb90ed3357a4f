"""The rule of `--within`: how many seeds each method should have next."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real

from bench.reports.statistics import FEWEST_SEEDS_FOR_A_VERDICT, BySeed, Estimate, difference
from methods.errors import UserError

DEFAULT_MAX_SEEDS = 30
FARTHEST_FORECAST = 10_000


@dataclass(frozen=True)
class Goal:
    within: float
    """The margin that each difference should reach."""
    max_seeds: int = DEFAULT_MAX_SEEDS

    def __post_init__(self) -> None:
        if not isinstance(self.within, Real) or not 0 < self.within < math.inf:
            raise UserError(f"--within {self.within} is not a margin. Give a number above 0, such as 0.03 for tau.")
        if not isinstance(self.max_seeds, Integral) or self.max_seeds < FEWEST_SEEDS_FOR_A_VERDICT:
            raise UserError(
                f"--max-seeds {self.max_seeds} settles nothing. Give a count from {FEWEST_SEEDS_FOR_A_VERDICT} up."
            )

    def is_met_by(self, found: Estimate | None) -> bool:
        return found is not None and found.count >= FEWEST_SEEDS_FOR_A_VERDICT and found.margin <= self.within


def goal_of(within: float | None, max_seeds: int | None) -> Goal | None:
    if within is None and max_seeds is not None:
        raise UserError("--max-seeds limits the seeds that --within adds. Give --within too, or name them in --seeds.")
    return None if within is None else Goal(within, DEFAULT_MAX_SEEDS if max_seeds is None else max_seeds)


@dataclass(frozen=True)
class Standing:
    """Each method's values so far, and the baseline of those that are to be compared."""

    values: Mapping[str, BySeed]
    baselines: Mapping[str, str]
    paired: bool

    def difference(self, method: str) -> Estimate | None:
        """As the leaderboard has it."""
        return difference(self.values[method], self.values[self.baselines[method]], paired=self.paired, stopped=True)

    def expected_seeds(self, goal: Goal) -> dict[str, int]:
        """The seeds in all of each method that needs more, if the spread stays as it is and there is no cap."""
        return self._shared_out({method: _needed(found, goal) for method, found in self._open(goal).items()})

    def next_seeds(self, goal: Goal) -> dict[str, int]:
        """How many seeds each method that needs more should have at the next look. It is empty at the end."""
        wanted = {}
        for method, found in self._open(goal).items():
            count = found.count if found else 0
            # Half of the way, since a forecast from few seeds is rough. Several runs at once keep the cores busy.
            step = max(1, min(_needed(found, goal) - count, count) // 2)
            if count < goal.max_seeds:
                wanted[method] = min(max(count + step, FEWEST_SEEDS_FOR_A_VERDICT), goal.max_seeds)
        return self._shared_out(wanted)

    def _open(self, goal: Goal) -> dict[str, Estimate | None]:
        return {method: found for method in self.baselines if not goal.is_met_by(found := self.difference(method))}

    def _shared_out(self, wanted: Mapping[str, int]) -> dict[str, int]:
        """A baseline gets as many seeds as any of its methods. Paired methods all do, to keep their pairs."""
        counts: dict[str, int] = {}
        for method, baseline in self.baselines.items():
            count = max(wanted.values(), default=0) if self.paired else wanted.get(method, 0)
            counts |= {each: max(count, counts.get(each, 0)) for each in (method, baseline)}
        return {method: count for method, count in counts.items() if count > len(self.values[method])}


def _needed(found: Estimate | None, goal: Goal) -> int:
    if found is None or found.count == 1:
        return FEWEST_SEEDS_FOR_A_VERDICT

    def suffices(count: int) -> bool:
        error, degrees = found.error * math.sqrt(found.count / count), found.degrees * (count - 1) / (found.count - 1)
        return goal.is_met_by(replace(found, error=error, degrees=degrees, count=count))

    return bisect_left(range(FARTHEST_FORECAST), True, lo=found.count + 1, key=suffices)
