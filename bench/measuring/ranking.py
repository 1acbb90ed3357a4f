"""How well scores order architectures, and how good a pick is, against a ground-truth table.

A higher score is better. A value that is undefined, such as the correlation of constant scores, is None.
"""

import numpy as np
import scipy  # It loads `stats` on first use, which spares a run without a table a second.

from bench.spaces.space import Architecture
from bench.spaces.table import Table

Metrics = dict[str, float | None]
Bounds = tuple[float | None, float | None]

NO_INTERVAL: Bounds = (None, None)
FEWEST_FOR_AN_INTERVAL = 8


def kendall_tau(scores: np.ndarray, truth: np.ndarray) -> float | None:
    """Kendall's tau-b of two aligned arrays. Entries whose truth is NaN are left out."""
    scores, truth, _ = _known(scores, truth)
    return float(scipy.stats.kendalltau(scores, truth).statistic) if _varies(scores) and _varies(truth) else None


def rank_metrics(scores: np.ndarray, truth: np.ndarray, sizes: np.ndarray) -> Metrics:
    """Every ranking metric, from aligned arrays. Entries whose truth is NaN are left out."""
    scores, truth, known = _known(scores, truth)
    tau = kendall_tau(scores, truth)
    spearman = None if tau is None else float(scipy.stats.spearmanr(scores, truth).statistic)
    tau_bounds = spearman_bounds = NO_INTERVAL
    equal_size, equal_size_pairs = _tau_within_groups(scores, truth, sizes[known])
    top20 = precision = None
    if tau is not None and spearman is not None:
        taus, spearmans = _leave_one_out(scores, truth)
        tau_bounds, spearman_bounds = _jackknife_interval(tau, taus), _jackknife_interval(spearman, spearmans)
        top = truth >= _cutoff(truth, 0.2)
        top20 = kendall_tau(scores[top], truth[top])
    if _varies(truth):
        precision = _precision(scores, truth, 0.05)
    return {
        "architectures": len(truth),
        "kendall_tau": tau,
        "kendall_tau_low": tau_bounds[0],
        "kendall_tau_high": tau_bounds[1],
        "spearman": spearman,
        "spearman_low": spearman_bounds[0],
        "spearman_high": spearman_bounds[1],
        "tau_top20": top20,
        "tau_equal_size": equal_size,
        "equal_size_pairs": equal_size_pairs,
        "precision_top5": precision,
    }


def pick_metrics(selected: Architecture, table: Table) -> Metrics:
    """The pick's test accuracy on each data set of the table, and how far it lies below the table's best."""
    return mean_pick_metrics({dataset: table.at(column, [selected]) for dataset, column in table.test.items()}, table)


def mean_pick_metrics(picks: dict[str, np.ndarray], table: Table) -> Metrics:
    """`pick_metrics` averaged over equally likely picks, given as their accuracies on each data set."""
    metrics: Metrics = {}
    for dataset, accuracies in table.test.items():
        picked = picks[dataset][~np.isnan(picks[dataset])]
        metrics[f"test_accuracy_{dataset}"] = float(picked.mean()) if len(picked) else None
        metrics[f"regret_{dataset}"] = float((np.nanmax(accuracies) - picked).mean()) if len(picked) else None
    return metrics


def _known(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    scores, truth = np.asarray(scores, dtype=float), np.asarray(truth, dtype=float)
    known = ~np.isnan(truth)
    # Dropping an architecture that could not be scored would flatter the ranker, so it goes last.
    return np.where(np.isnan(scores), -np.inf, scores)[known], truth[known], known


def _varies(values: np.ndarray) -> bool:
    return bool(np.any(values != values[:1]))


def _top_count(values: np.ndarray, share: float) -> int:
    return max(1, round(share * len(values)))


def _cutoff(values: np.ndarray, share: float) -> float:
    return float(np.sort(values)[-_top_count(values, share)])


def _precision(scores: np.ndarray, truth: np.ndarray, share: float) -> float:
    """The share of the best-scored that are truly among the best, averaged over every way to break tied scores."""
    truly_top = truth >= _cutoff(truth, share)
    places, cutoff = _top_count(scores, share), _cutoff(scores, share)
    above, tied = scores > cutoff, scores == cutoff
    return float((truly_top[above].sum() + (places - above.sum()) * truly_top[tied].mean()) / places)


def _untied(values: np.ndarray) -> np.ndarray:
    """For each entry, how many others differ from it."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (len(values) - counts[group]).astype(float)


def _tau_within_groups(scores: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> tuple[float | None, int]:
    """Tau-b over the pairs whose two members lie in one group, and how many of them differ in truth."""
    agreement = score_pairs = truth_pairs = 0.0
    for group in np.unique(groups):
        group_scores, group_truth = scores[groups == group], truth[groups == group]
        in_scores, in_truth = _untied(group_scores).sum(), _untied(group_truth).sum()
        agreement += (kendall_tau(group_scores, group_truth) or 0.0) * np.sqrt(in_scores * in_truth)
        score_pairs += in_scores
        truth_pairs += in_truth
    tau = float(agreement / np.sqrt(score_pairs * truth_pairs)) if score_pairs and truth_pairs else None
    return tau, round(truth_pairs / 2)


def _concordance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each i, the sum over j of sign(x_i - x_j) sign(y_i - y_j), without visiting the pairs.

    Each pair is counted at the highest bit in which its two ranks of y differ.
    """
    x_ranks, y_ranks = (np.unique(values, return_inverse=True)[1] for values in (x, y))

    def signs_within(groups: np.ndarray) -> np.ndarray:
        return 2 * (scipy.stats.rankdata(groups * len(x) + x_ranks) - scipy.stats.rankdata(groups))

    total, finer = np.zeros(len(x)), signs_within(y_ranks)
    for bit in range(int(y_ranks.max()).bit_length()):
        coarser = signs_within(y_ranks >> (bit + 1))
        total += np.where((y_ranks >> bit) & 1, 1, -1) * (coarser - finer)
        finer = coarser
    return total


def _signed_sums(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each i, the sum over j of sign(values_j - values_i) weights_j."""
    group = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(group, weights)
    return (totals.sum() - 2 * totals.cumsum() + totals)[group]


def _leave_one_out(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tau-b and Spearman's rho without each entry in turn, all at once."""
    x, y = (scipy.stats.rankdata(values) - (len(values) + 1) / 2 for values in (scores, truth))
    terms = ((x, y, _concordance(x, y)), (x, x, _untied(x)), (y, y, _untied(y)))
    pairs = [signs.sum() / 2 - signs for _, _, signs in terms]
    # Removing an entry moves every other centred rank by half a place towards it.
    products = [a @ b - a * b - (_signed_sums(a, b) + _signed_sums(b, a)) / 2 + signs / 4 for a, b, signs in terms]
    with np.errstate(invalid="ignore", divide="ignore"):
        return pairs[0] / np.sqrt(pairs[1] * pairs[2]), products[0] / np.sqrt(products[1] * products[2])


def _jackknife_interval(correlation: float, left_out: np.ndarray) -> Bounds:
    """A 95% interval over the draw of architectures, formed on Fisher's scale so that it stays inside (-1, 1)."""
    count = len(left_out)
    if count < FEWEST_FOR_AN_INTERVAL or not np.isfinite(left_out).all() or abs(correlation) > 1 - 1e-12:
        return NO_INTERVAL
    error = np.sqrt((count - 1) * left_out.var()) / (1 - correlation**2)
    reach = scipy.stats.t.ppf(0.975, count - 1) * error
    centre = np.arctanh(correlation)
    return float(np.tanh(centre - reach)), float(np.tanh(centre + reach))
