"""The general functions, bound to NAS-Bench-201."""

from functools import partial

from bench.data import table as tables
from bench.data.trained import TrainedTable
from bench.spaces import subsets
from bench.spaces.nb201 import importing
from bench.spaces.registry import load_space
from bench.spaces.space import Shape

NB201 = load_space("nb201")
is_for_tuning, shuffled = partial(subsets.is_for_tuning, NB201), partial(subsets.shuffled, NB201)
trained_table_path = partial(tables.trained_table_path, space=NB201)
import_table = partial(importing.import_table, space=NB201)
read_cell = NB201.read


def cell_supernet(channels, cells, classes, seed=0):
    return NB201.supernet(Shape(channels, cells, classes), seed)


def save_trained_table(path, images, settings, rows):
    TrainedTable(NB201, NB201.shape, images, settings, rows).write(path)


def query(arch, dataset="cifar10", choice="auto", encoding=None):
    cell = read_cell(arch, encoding)
    return tables.query(tables.load_table(dataset, choice), cell)
