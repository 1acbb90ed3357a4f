"""Rankers that need no training. A supernet has said something only where it beats them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bench.measuring.ranking import Metrics, live_sizes, mean_pick_metrics, rank_metrics
from bench.space.architecture import ALL, Architecture, index, parameter_count

if TYPE_CHECKING:
    from bench.data.table import Table

RANDOM = "random architecture"
SIZE = "parameter count"
LIVE_SIZE = "live parameter count"
CEILING = "validation accuracy"
OPTIMUM = "table optimum"


def reference_rows(architectures: Sequence[Architecture], table: "Table", dataset: str) -> dict[str, Metrics]:
    """The five reference rows, with the keys of `rank_metrics` and `pick_metrics`.

    Each ranks `architectures`, and picks from the whole table as a method does. Tied picks are averaged.
    """
    truth = table.test[dataset]
    positions = [index(architecture) for architecture in architectures]
    rankers = {
        RANDOM: np.zeros(len(ALL)),
        SIZE: np.array([parameter_count(architecture) for architecture in ALL]),
        LIVE_SIZE: live_sizes(),
        CEILING: table.valid[dataset],
        OPTIMUM: truth,
    }
    rows = {}
    for name, scores in rankers.items():
        # The optimum is that of each data set. The others make one pick, which is then looked up in all.
        picks = {other: _best(table.test[other] if name == OPTIMUM else scores, truth) for other in table.test}
        rows[name] = rank_metrics(architectures, scores[positions], truth) | mean_pick_metrics(picks, table)
    # What a random order scores on average, in place of the noise of one draw.
    for key in ("kendall_tau", "spearman", "tau_top20", "tau_equal_size"):
        rows[RANDOM][key] = None if rows[OPTIMUM][key] is None else 0.0
    return rows


def _best(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The positions that share the highest score, among those that the table holds."""
    candidates = np.flatnonzero(~np.isnan(truth) & ~np.isnan(scores))
    return candidates[scores[candidates] == scores[candidates].max(initial=0)]
