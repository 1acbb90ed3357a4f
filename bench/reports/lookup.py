"""`oglbench query` as a Python function."""

import pandas as pd

from bench.data import table as tables
from bench.spaces.registry import DEFAULT, load_space


def query(
    arch: object, dataset: str = "cifar10", table: str = "auto", *, encoding: str | None = None, space: str = DEFAULT
) -> pd.DataFrame:
    """One architecture's validation and test accuracy, with one row for each data set.

    `arch` is the benchmark's string, xautodl's `Structure`, NNI's dictionary of edges, or numbers in the `encoding`
    `index`, `digits` or `naslib`.
    """
    found = load_space(space)
    architecture = found.read(arch, encoding)
    accuracies = tables.query(tables.load_table(dataset, table, found), architecture)
    return pd.DataFrame.from_dict(accuracies, orient="index", dtype=float)
