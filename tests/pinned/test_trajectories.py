import json

import pytest

from tests.pinned.trajectories import FILE, METHODS, trajectory

PINNED = json.loads(FILE.read_text())


@pytest.mark.parametrize("method", METHODS)
def test_a_method_computes_what_it_did_when_it_was_pinned(method):
    for name, values in trajectory(method).items():
        assert values == pytest.approx(PINNED[method][name], rel=1e-8), name
