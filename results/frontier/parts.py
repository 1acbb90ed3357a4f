"""Prints what each ranker adds to `frontier`, and its tau on the other data sets, from the scores in this folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from bench.data.table import load_table
from bench.measuring.rankers import log_ranks
from bench.spaces.table import Table

RANKERS = ["loss", "flops", "jacov", "meco", "isometry", "trainability"]
DATASETS = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "imagenet16": "ImageNet16-120"}


def taus(folder: Path, table: Table) -> pd.DataFrame:
    config = json.loads((folder / "result.json").read_bytes())["config"]
    scores = pd.read_csv(folder / "scores.csv.gz", index_col="arch").assign(loss=lambda frame: -frame.loss)
    sets = {"all six": RANKERS} | {f"all but {name}": [each for each in RANKERS if each != name] for name in RANKERS}
    sets |= {f"{name} alone": [name] for name in RANKERS}

    def together(names: list[str]) -> np.ndarray:
        return log_ranks(values := scores[names].to_numpy(), values, [config[name]["weight"] for name in names])

    cells = list(map(table.space.parse, scores.index))
    truths = {title: table.at(table.test[dataset], cells) for dataset, title in DATASETS.items()}
    return pd.DataFrame(
        [[kendalltau(together(names), truth).statistic for truth in truths.values()] for names in sets.values()],
        list(sets),
        list(truths),
    )


def is_the_recipe(record: Path) -> bool:
    run = json.loads(record.read_bytes())
    return run["metrics"]["architectures"] == 1000 and run["config"]["jacov"].get("draws", 1) == 1


if __name__ == "__main__":
    records = Path(__file__).parent.glob(f"weighted+muon+{'+'.join(RANKERS)}-seed*/result.json")
    folders = [each.parent for each in records if is_the_recipe(each)]
    table = load_table("cifar10")
    print(f"| Rankers | {' | '.join(DATASETS.values())} |\n|---|--:|--:|--:|")
    for label, row in (sum(taus(folder, table) for folder in folders) / len(folders)).iterrows():
        print(f"| {label} | {' | '.join(f'{tau:.3f}' for tau in row)} |")
