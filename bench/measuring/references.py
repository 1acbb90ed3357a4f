"""Rankers that need no training. A supernet has said something only where it beats them."""

from collections.abc import Sequence

import numpy as np

from bench.measuring.ranking import Metrics, mean_pick_metrics, rank_metrics
from bench.spaces.space import Architecture
from bench.spaces.table import Table

RANDOM = "random architecture"
SIZE = "parameter count"
LIVE_SIZE = "live parameter count"
FLOPS = "FLOPs"
CEILING = "validation accuracy"
OPTIMUM = "table optimum"


def reference_rows(architectures: Sequence[Architecture], table: Table, dataset: str) -> dict[str, Metrics]:
    """The reference rows, with the keys of `rank_metrics` and `pick_metrics`.

    Each ranks `architectures`, and picks from the whole table as a method does. Tied picks are averaged.
    """
    truth, rows = table.test[dataset], {}
    own_truth, own_sizes = table.at(truth, architectures), table.live_sizes(architectures)
    for name, scores in _rankers(table, dataset).items():
        # The optimum is that of each data set. The others make one pick, which is then looked up in all.
        picks = {other: _best(table.test[other] if name == OPTIMUM else scores, truth) for other in table.test}
        accuracies = {other: table.test[other][places] for other, places in picks.items()}
        ranking = rank_metrics(table.at(scores, architectures), own_truth, own_sizes)
        rows[name] = ranking | mean_pick_metrics(accuracies, table)
    # What a random order scores on average, in place of the noise of one draw.
    for key in ("kendall_tau", "spearman", "tau_top20", "tau_equal_size"):
        rows[RANDOM][key] = None if rows[OPTIMUM][key] is None else 0.0
    return rows


def _rankers(table: Table, dataset: str) -> dict[str, np.ndarray]:
    """Their scores of the table's rows."""
    space, shape = table.space, table.shape
    sizes, live_sizes = np.array([space.size(row, shape) for row in table.rows]), table.live_sizes(table.rows)
    rankers = {RANDOM: np.zeros(len(table.rows)), SIZE: sizes}
    if (sizes != live_sizes).any():
        rankers[LIVE_SIZE] = live_sizes
    if space.has_flops_row:
        rankers[FLOPS] = np.array([space.flops(row, shape) for row in table.rows])
    if dataset in table.valid:
        rankers[CEILING] = table.valid[dataset]
    return rankers | {OPTIMUM: table.test[dataset]}


def _best(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The positions that share the highest score, among those that the table holds."""
    candidates = np.flatnonzero(~np.isnan(truth) & ~np.isnan(scores))
    return candidates[scores[candidates] == scores[candidates].max(initial=0)]
