"""Prints what each ranker adds to `frontier`, on each data set and space, from the scores in this folder."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from bench.data.table import load_table
from bench.measuring.rankers import log_ranks
from bench.spaces.registry import load_space

RANKERS = ["loss", "flops", "jacov", "meco", "isometry", "trainability"]
SETS = (
    {"all six": RANKERS}
    | {f"all but {name}": [each for each in RANKERS if each != name] for name in RANKERS}
    | {f"{name} alone": [name] for name in RANKERS}
    | {"the true accuracy in place of loss": ["truth", *RANKERS[1:]]}
)
# By title: the space, the data set, and how many architectures the recipe's runs scored.
COLUMNS = {
    "CIFAR-10": ("nb201", "cifar10", 1000),
    "CIFAR-100": ("nb201", "cifar100", 1000),
    "ImageNet16-120": ("nb201", "imagenet16", 1000),
    "NAS-Bench-Macro": ("macro", "cifar10", 500),
}


def taus(scores: pd.DataFrame, truth: np.ndarray, config: dict[str, Any]) -> list[float]:
    scores = scores.assign(loss=-scores.loss, truth=truth)
    weights = {name: config[name]["weight"] for name in RANKERS} | {"truth": config["loss"]["weight"]}
    return [
        kendalltau(log_ranks(values := scores[names].to_numpy(), values, [*map(weights.get, names)]), truth).statistic
        for names in SETS.values()
    ]


if __name__ == "__main__":
    runs = defaultdict(list)
    for record in Path(__file__).parent.glob(f"weighted+muon+{'+'.join(RANKERS)}-seed*/result.json"):
        run = json.loads(record.read_bytes())
        if run["config"]["jacov"].get("draws", 1) == 1:
            scores = pd.read_csv(record.with_name("scores.csv.gz"), dtype={"arch": str})
            runs[len(scores)].append((scores, run["config"]))
    tables = {name: load_table("cifar10", space=load_space(name)) for name in ("nb201", "macro")}
    means = []
    for space, dataset, count in COLUMNS.values():
        table = tables[space]
        truth = table.at(table.test[dataset], list(map(table.space.parse, runs[count][0][0].arch)))
        means.append(np.mean([taus(scores, truth, config) for scores, config in runs[count]], 0))
    print(f"| Rankers | {' | '.join(COLUMNS)} |\n|---{'|--:' * len(COLUMNS)}|")
    for label, row in zip(SETS, np.transpose(means), strict=True):
        print(f"| {label} | {' | '.join(f'{tau:.3f}' for tau in row)} |")
