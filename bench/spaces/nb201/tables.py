"""NAS-Bench-201's ground truth: a downloaded extract, or an official file that was imported. Ours for the digits."""

import json
from pathlib import Path

from bench.fetching.downloads import Published, fetch_all, read_published
from bench.fetching.folder import data_folder
from bench.spaces.nb201.architecture import ALL
from bench.spaces.nb201.encodings import positions_of_strings
from bench.spaces.space import Space
from bench.spaces.table import Table
from bench.spaces.table_files import read_table_file

DIGITS_TABLE = Path(__file__).with_name("digits_table.json")
EXTRACT_NAME = "NAS-Bench-201 (downloaded extract)"
_GENIUS = "https://raw.githubusercontent.com/mingkai-zheng/GENIUS/97361d30b2da337edd0c8e1ed71b7c88b4a85d38/benchmark/"
EXTRACT = {
    "cifar10": Published(
        _GENIUS + "nasbench201_cifar10.json", "7c5d7d890a285deb41556f95e904fab854f8fcfd65da7eb39410fdedd87215ec"
    ),
    "cifar100": Published(
        _GENIUS + "nasbench201_cifar100.json", "6b21a0e98864e0aff288fc54bb5105907441bfd63bb063ad3d279edcbf926da5"
    ),
    "imagenet16": Published(
        _GENIUS + "nasbench201_imagenet.json", "a29f63ca37b72cfa9a8e4ce6bad5d678c6039c9929c8060b7d32187f537d560f"
    ),
}


def imported_table_path() -> Path:
    return data_folder() / "nas-bench-201-imported.json"


def own_table(space: Space, dataset: str) -> Table:
    if dataset not in EXTRACT:
        return read_table_file(DIGITS_TABLE, space)
    if imported_table_path().exists():
        return read_table_file(imported_table_path(), space)
    fetch_all(EXTRACT.values())
    positions = positions_of_strings()
    columns = {
        name: {
            ALL[positions[text]]: (row["val_acc_200"], row["test_acc_200"])
            for text, row in json.loads(read_published(file)).items()
        }
        for name, file in EXTRACT.items()
    }
    return Table.of(EXTRACT_NAME, space, columns, is_nas_bench_201=True)
