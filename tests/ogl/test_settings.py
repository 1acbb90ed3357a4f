import pytest

from ogl import Settings

OUT_OF_RANGE = {
    "rank": [0, -1, 1.0, 2.5, True, "8", float("nan")],
    "energy": [0, 1.5, "off"],
    "scope": ["everything"],
    "unit": ["layer"],
    "vectors": [None],
    "basis": ["svd"],
    "apply": ["both"],
    "record": ["all"],
    "decay": [0, 1.1],
    "center": ["false"],
    "refresh": [0, 1.5],
    "strength": [-0.1, 2, float("nan")],
    "warmup": [-1],
    "control": ["on"],
}


@pytest.mark.parametrize(("name", "value"), [(name, bad) for name, values in OUT_OF_RANGE.items() for bad in values])
def test_a_value_out_of_range_is_refused_with_a_remedy(name, value):
    with pytest.raises(ValueError, match=f"{name}=.* use "):
        Settings(**{name: value})


@pytest.mark.parametrize(("name", "value"), [("energy", 0.9), ("decay", 0.9), ("center", True)])
def test_pca_settings_contradict_the_recent_basis(name, value):
    with pytest.raises(ValueError, match=f"{name}=.*recent"):
        Settings(basis="recent", **{name: value})


@pytest.mark.parametrize(
    ("rank", "length", "limit"), [(8, 100, 8), (8, 8, 7), (99, 8, 7), (8, 1, 0), (0.29, 100, 29), (0.01, 10, 1)]
)
def test_the_rank_stays_below_the_length(rank, length, limit):
    assert Settings(rank=rank).rank_limit(length) == limit
