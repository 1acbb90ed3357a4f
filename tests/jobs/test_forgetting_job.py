import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.jobs.forgetting import rival
from bench.spaces.nb201.architecture import ALL
from tests import tiny
from tests.spaces.default import NB201

pytestmark = pytest.mark.usefixtures("no_miniatures")


def test_the_metrics_follow_from_the_accuracy_matrix_and_the_curves(tmp_path):
    result, folder = tiny.run(tmp_path, kind="forget")
    matrix = np.array(result["sequence"]["accuracy"])
    assert result["metrics"]["forgetting"] == pytest.approx((matrix.diagonal() - matrix[-1])[:3].mean())
    assert result["metrics"]["final_accuracy"] == pytest.approx(matrix[-1].mean())
    curves = pd.read_csv(folder / "curves.csv").pivot(index="step", columns="metric", values="value")
    np.testing.assert_allclose(curves.filter(like="accuracy_").loc[[4, 8, 12, 16]], matrix)
    np.testing.assert_allclose(curves.lr, [0.052 - 0.05 / 3, 0.002] * 4)


def test_rivals_leave_the_sequence_as_it_is(tmp_path):
    (plain, plain_folder), (branched, folder) = (
        tiny.run(tmp_path, "randomnas+ogl-guard", {"forget.overlaps": overlaps}, "forget") for overlaps in ([], [0, 5])
    )
    assert tiny.weights(folder).equal(tiny.weights(plain_folder))
    assert plain["sequence"]["overlap"] is None
    assert [branch["shared"] for branch in branched["sequence"]["overlap"]] == [0, 5]


def test_a_cell_alone_is_that_cell_trained_first(tmp_path):
    forwards, backwards = (
        tiny.run(tmp_path, changes={"forget.cells": cells, "evaluation.images": 512}, kind="forget")[0]["sequence"]
        for cells in (["333133", "233113"], ["233113", "333133"])
    )
    assert forwards["alone"] == [forwards["accuracy"][0][0], backwards["accuracy"][0][0]]


def test_protection_starts_when_the_first_turn_ends(tmp_path):
    changes = {"forget.overlaps": [], "evaluation.images": 512}
    plain, guarded = (
        tiny.run(tmp_path, method, changes, "forget")[0]["sequence"]["accuracy"]
        for method in ("randomnas", "randomnas+ogl-guard")
    )
    assert plain[0] == guarded[0]
    assert plain[1] != guarded[1]


def test_strength_zero_is_the_baseline(tmp_path):
    folders = [tiny.run(tmp_path, method, {"ogl.strength": 0})[1] for method in ("randomnas", "randomnas+ogl")]
    assert tiny.weights(folders[0]).equal(tiny.weights(folders[1]))


@given(st.sampled_from(ALL), st.integers(0, 6))
def test_a_rival_shares_as_many_operations_as_it_says(cell, shared):
    assert sum(ours == theirs for ours, theirs in zip(cell, rival(NB201, cell, shared), strict=True)) == shared
