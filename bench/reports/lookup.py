"""`oglbench query` as a Python function."""

import pandas as pd

from bench.data import table as tables


def query(arch: object, dataset: str = "cifar10", table: str = "auto", *, encoding: str | None = None) -> pd.DataFrame:
    """One architecture's validation and test accuracy, with one row for each data set.

    `arch` is the benchmark's string, xautodl's `Structure`, NNI's dictionary of edges, or numbers in the `encoding`
    `index`, `digits` or `naslib`.
    """
    return pd.DataFrame.from_dict(tables.query(arch, dataset, table, encoding), orient="index")
