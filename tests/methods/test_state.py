"""Whatever a part keeps in its attributes comes back from a checkpoint."""

import copy
import random
from collections import defaultdict, deque

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from methods.state import StateCodec
from tests.methods.toy import CHOICES, Run, same, through_a_file

CODEC = StateCodec([])

plain = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False) | st.text(max_size=4)
keys = plain | st.tuples(plain, plain)
nested = st.recursive(
    plain | st.binary(max_size=3) | st.sets(keys, max_size=3) | st.frozensets(keys, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(keys, inner, max_size=3)
        | st.lists(inner, max_size=3).map(deque)
    ),
    max_leaves=8,
)


def restored(value, current=None):
    return CODEC.restore(through_a_file(CODEC.save(value)), current)


@given(nested, nested)
def test_nested_values_come_back_whatever_was_there_before(value, current):
    result = restored(value, copy.deepcopy(current))
    assert (result, type(result)) == (value, type(value))


@given(arrays.arrays(st.sampled_from([bool, np.uint8, np.int64, np.float32, np.float64]), arrays.array_shapes()))
def test_arrays_and_their_scalars_keep_their_types(array):
    for value in (array, array.T[::-1], array.flat[0]):
        result = restored(value)
        assert type(result) is type(value)
        np.testing.assert_array_equal(result, value, strict=True)


def test_a_saved_state_shares_no_memory_with_the_part():
    state = [torch.zeros(2), np.zeros(2)]
    saved = CODEC.save(state)
    for value in (*state, *CODEC.restore(saved)):
        value += 1
    assert [value.tolist() for value in CODEC.restore(saved)] == [[0, 0], [0, 0]]


def test_containers_and_tensors_keep_their_behaviour():
    weight = torch.zeros(2, 3, 3, 3).contiguous(memory_format=torch.channels_last)
    assert restored(weight).stride() == weight.stride()
    assert restored(deque([1], 5)).maxlen == 5
    counts = restored(defaultdict(int, seen=2), defaultdict(int, stale=1))
    assert (counts["seen"], counts["stale"]) == (2, 0)


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.default_rng, lambda rng: rng.random()),
        (random.Random, lambda rng: rng.random()),
        (lambda seed: torch.Generator().manual_seed(seed), lambda rng: torch.rand((), generator=rng)),
    ],
)
def test_generators_go_on_where_they_were(make, draw):
    original, other = make(0), make(1)
    draw(original)
    restored(original, other)
    assert draw(other) == draw(original)


def test_a_restored_optimizer_still_moves_the_restored_tensor():
    def build():
        logits = torch.ones(2, requires_grad=True)
        return {"logits": logits, "adam": torch.optim.Adam([logits], 0.1)}

    def step(state):
        state["logits"].grad = state["logits"].detach() ** 2
        state["adam"].step()
        return state

    original = step(build())
    resumed = restored(original, build())
    assert same(step(resumed)["logits"], step(original)["logits"])


def test_the_weights_of_the_harness_are_referred_to_and_not_copied():
    theirs, ours = torch.zeros(100), torch.ones(100)
    saved = through_a_file(StateCodec([theirs]).save({theirs: [theirs]}))
    ((key, (value,)),) = StateCodec([ours]).restore(saved).items()
    assert key is value is ours


def test_what_cannot_be_saved_or_restored_says_what_to_do():
    with pytest.raises(TypeError, match=r"type range cannot be saved.*state_dict"):
        CODEC.save({"steps": range(3)})
    with pytest.raises(TypeError, match=r"must be created in setup\(\)"):
        restored({"late": torch.nn.Identity()}, {})


def test_a_method_is_charged_for_the_bytes_that_it_keeps():
    run = Run("randomnas+dynas")
    weights = sum(weight.nbytes for weight in run.weights)
    assert Run("randomnas").method.state_bytes() == 0
    assert run.method.state_bytes() == CHOICES[run.add_ons[0].edge] * weights


def test_one_object_under_two_names_is_one_again_and_equal_ones_stay_apart():
    counts, history = np.zeros(2), []
    state = {"counts": counts, "same": [counts], "equal": np.zeros(2), "history": history, "log": history}
    restored = CODEC.restore(through_a_file(CODEC.save(state)))
    assert restored["counts"] is restored["same"][0] is not restored["equal"]
    assert restored["history"] is restored["log"]
