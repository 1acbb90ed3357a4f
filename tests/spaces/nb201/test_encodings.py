import bz2
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.fetching.pickles import load_plain_data
from bench.spaces.nb201.architecture import ALL, parse, to_string
from bench.spaces.nb201.encodings import ENCODINGS, in_order
from bench.spaces.space import EncodingNeededError
from methods.errors import UserError
from tests.spaces.default import read_cell

BEST = "|nor_conv_3x3~0|+|nor_conv_3x3~0|nor_conv_3x3~1|+|skip_connect~0|nor_conv_3x3~1|nor_conv_1x1~2|"
# No two edges that tools order differently hold the same operation, and every operation is here.
MIXED = "|avg_pool_3x3~0|+|skip_connect~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|nor_conv_3x3~2|"
NNI = {
    "0_1": "avg_pool_3x3",
    "0_2": "skip_connect",
    "0_3": "conv_1x1",
    "1_2": "none",
    "1_3": "avg_pool_3x3",
    "2_3": "conv_3x3",
}
cells = st.integers(0, len(ALL) - 1).map(ALL.__getitem__)


@pytest.mark.parametrize(
    ("written", "encoding", "expected"),
    [
        *((each, "index", BEST) for each in (6111, "6111", " 006111", 6111.0, np.int64(6111), torch.tensor(6111))),
        *((each, "digits", BEST) for each in (333132, "333132.0", "'333132", "3 3 3 1 3 2", [3, 3, 3, 1, 3, 2])),
        ("333132", None, BEST),
        (BEST, "naslib", BEST),
        ("(2, 2, 0, 2, 2, 3)", "naslib", BEST),
        *((each, "naslib", MIXED) for each in ("4,0,3,1,4,2", "403142", tuple(np.array([4, 0, 3, 1, 4, 2])))),
        *((make([4.0, 0, 3, 1, 4, 2]), "naslib", MIXED) for make in (np.array, torch.tensor, json.dumps)),
        *((each, None, MIXED) for each in (NNI, repr(NNI), json.dumps(NNI, indent=1), repr(NNI).upper())),
        ({f"cell/{edge}": name for edge, name in reversed(NNI.items())}, None, MIXED),
    ],
)
def test_a_cell_as_other_tools_write_it(written, encoding, expected):
    assert to_string(read_cell(written, encoding)) == expected


@given(cells)
def test_digits_survive_the_loss_of_leading_zeros_and_are_never_taken_for_an_index(cell):
    digits = "".join(map(str, cell))
    assert read_cell(to_string(cell)) == cell
    assert read_cell(digits, "digits") == read_cell(int(digits), "digits") == cell
    if int(digits) > 15624:
        assert read_cell(digits) == cell
    else:
        with pytest.raises(EncodingNeededError):
            read_cell(digits)


@pytest.mark.parametrize(
    ("written", "encoding", "message"),
    [
        *((each, None, "--encoding index") for each in (6111, "000011", "014444", 33132)),
        *(((2, 2, 0, 2, 2, 3), each, "--encoding naslib") for each in (None, "index")),
        *((each, "index", "from 0 to 15624") for each in (15625, "333132", "9" * 5000)),
        *((each, "index", "not an architecture") for each in (-1, 6111.5, "6.000", "", None, True)),
        *((each, "digits", "6 numbers from 0 to 4") for each in (6111, "3331320", (1, 2, 3), (10, 0, 0, 0, 0, 0))),
        (BEST, "utf-8", "Choose from: digits, index, naslib"),
        (dict(list(NNI.items())[1:]), None, "Name each of the edges"),
        (repr(NNI) + repr(NNI), None, "Name each of the edges"),
        (NNI | {"2_3": "conv3x3"}, None, "Did you mean 'conv_3x3'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_no_cell_is_refused(written, encoding, message):
    with pytest.raises(UserError, match=message):
        read_cell(written, encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_order_holds_every_cell_at_its_number(encoding):
    assert sorted(in_order(encoding)) == list(ALL)
    for position in range(0, len(ALL), 97):
        number = position if encoding == "index" else np.base_repr(position, 5)
        assert in_order(encoding)[position] == read_cell(number, encoding)


def test_the_index_is_that_of_the_official_records():
    folder = os.environ.get("OGLBENCH_NATS_RECORDS")
    if not folder:
        pytest.skip("needs the official meta.pickle.pbz2 in OGLBENCH_NATS_RECORDS")
    with bz2.open(Path(folder) / "meta.pickle.pbz2") as file:
        official = load_plain_data(file)["meta_archs"]
    assert [to_string(read_cell(number, "index")) for number in range(len(ALL))] == list(official)


def test_xautodls_structure_is_read_as_an_object_and_as_it_prints():
    genotypes = pytest.importorskip("xautodl.models.cell_searchs.genotypes")
    operations = pytest.importorskip("xautodl.models.cell_operations").NAS_BENCH_201
    for structure in genotypes.Structure.gen_all(operations, 4, False)[::31]:
        assert read_cell(structure) == read_cell(repr(structure)) == parse(structure.tostr())
        numbers = [operations.index(name) for node in structure.nodes for name, _ in node]
        assert read_cell(numbers, "digits") == parse(structure.tostr())
