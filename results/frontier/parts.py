"""Prints what each ranker adds to `frontier`, and its tau on the other data sets, from the scores in this folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import bench

RANKERS = ["loss", "flops", "jacov", "meco", "isometry", "trainability"]
DATASETS = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "imagenet16": "ImageNet16-120"}


def taus(folder: Path) -> pd.DataFrame:
    config = json.loads((folder / "result.json").read_bytes())["config"]
    scores = pd.read_csv(folder / "scores.csv.gz", index_col="arch").assign(loss=lambda frame: -frame.loss)
    terms = np.log(scores[RANKERS].rank(pct=True)) * [config[name]["weight"] for name in RANKERS]
    sums = {"all six": terms} | {f"all but {name}": terms.drop(columns=name) for name in RANKERS}
    sums |= {f"{name} alone": terms[[name]] for name in RANKERS}
    return pd.DataFrame(
        {
            title: {label: bench.score(some.sum(axis=1), dataset).kendall_tau[0] for label, some in sums.items()}
            for dataset, title in DATASETS.items()
        }
    )


if __name__ == "__main__":
    records = Path(__file__).parent.glob(f"weighted+muon+{'+'.join(RANKERS)}-seed*/result.json")
    on_nb201 = [each.parent for each in records if json.loads(each.read_bytes())["metrics"]["architectures"] == 1000]
    print(f"| Rankers | {' | '.join(DATASETS.values())} |\n|---|--:|--:|--:|")
    for label, row in pd.concat(map(taus, on_nb201)).groupby(level=0, sort=False).mean().iterrows():
        print(f"| {label} | {' | '.join(f'{tau:.3f}' for tau in row)} |")
