import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from bench.spaces.nb201.architecture import (
    ALL,
    EDGES,
    collapsed,
    expression,
    live,
    parameter_count,
    parse,
    to_string,
)
from methods.errors import UserError
from tests.oracle import structure
from tests.spaces.default import NB201, is_for_tuning, shuffled

architectures = st.sampled_from(ALL)


def test_all_strings_round_trip():
    assert len(set(map(to_string, ALL))) == 15_625
    assert [parse(to_string(cell)) for cell in ALL] == list(ALL)
    assert list(map(NB201.index, ALL)) == list(range(15_625))


@given(architectures)
def test_the_benchmarks_code_reads_our_strings_edge_for_edge(cell):
    theirs = structure(cell)
    assert theirs.tostr() == to_string(cell)
    assert [(source, target) for target, node in enumerate(theirs.nodes, 1) for _, source in node] == list(EDGES)
    assert theirs.check_valid() == any(live(cell))


def test_case_and_spaces_do_not_matter():
    assert parse(" |NONE~0| + |skip_connect~0|Nor_Conv_1x1~1|+|nor_conv_3x3~0|avg_pool_3x3~1|none~2|\n") == (
        0, 1, 2, 3, 4, 0,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an architecture"),
        ("|none~0|+|none~0|none~1|", "not an architecture"),
        ("|none~0|+|none~1|none~0|+|none~0|none~1|none~2|", "not an architecture"),
        ("|conv_3x3~0|+|none~0|none~1|+|none~0|none~1|none~2|", "Did you mean 'nor_conv_3x3'"),
    ],
)
def test_malformed_strings_are_refused(text, message):
    with pytest.raises(UserError, match=message):
        parse(text)


@given(architectures)
def test_live_edges_are_those_on_a_path_from_input_to_output(cell):
    graph = np.zeros((4, 4))
    graph[tuple(zip(*EDGES, strict=True))] = cell
    reaches = np.isfinite(shortest_path(graph))
    assert live(cell) == tuple(op * reaches[0, a] * reaches[b, 3] for op, (a, b) in zip(cell, EDGES, strict=True))


def test_known_counts():
    assert len(set(map(live, ALL))) == 9_445
    assert sum(not any(live(cell)) for cell in ALL) == 341


@given(architectures)
def test_sizes_follow_the_published_rule(cell):
    assert parameter_count(cell) == 73_306 + 28_000 * cell.count(2) + 243_040 * cell.count(3)


@pytest.mark.parametrize(("channels", "cells", "classes"), [(16, 5, 10), (4, 2, 120)])
def test_sizes_equal_those_of_the_benchmarks_networks(channels, cells, classes):
    from xautodl.models.cell_infers.tiny_network import TinyNetwork

    cell = (3, 2, 0, 4, 1, 2)
    with torch.device("meta"):
        theirs = TinyNetwork(channels, cells, structure(cell), classes)
    assert parameter_count(cell, channels, cells, classes) == sum(weight.numel() for weight in theirs.parameters())


def test_a_convolution_on_a_dead_edge_is_no_rescue_from_collapse():
    assert collapsed((3, 0, 0, 1, 0, 0))
    assert not collapsed((3, 0, 0, 1, 1, 0))


def test_no_reported_architecture_has_a_twin_among_the_tuned_ones():
    tuned = {structure(cell).to_unique_str(consider_zero=True) for cell in ALL if is_for_tuning(cell)}
    reported = {structure(cell).to_unique_str(consider_zero=True) for cell in ALL if not is_for_tuning(cell)}
    assert not tuned & reported
    assert sum(map(is_for_tuning, ALL)) == pytest.approx(15_625 / 5, rel=0.05)


def test_isomorphic_cells_are_twins_but_use_other_weights():
    through_node_1, through_node_2 = (3, 0, 0, 0, 2, 0), (0, 3, 0, 0, 0, 2)
    assert expression(through_node_1) == expression(through_node_2)
    assert expression(through_node_1, shared_weights=True) != expression(through_node_2, shared_weights=True)


def test_a_subset_keeps_the_order_of_the_whole():
    some = set(ALL[::7])
    assert shuffled(some) == [cell for cell in shuffled(ALL) if cell in some]
