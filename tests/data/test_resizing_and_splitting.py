import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.data.draws import stratified_split
from bench.data.resizing import average_down, target_shape
from methods.errors import UserError

sides = st.integers(1, 20)


@given(sides, sides, sides, sides, st.integers(1, 3), st.integers(0, 99))
def test_averaging_equals_block_means_on_a_common_finer_grid(height, width, new_height, new_width, channels, seed):
    planes = np.random.default_rng(seed).integers(0, 256, (2, channels, height, width), dtype=np.uint8)
    fine = planes.repeat(new_height, axis=2).repeat(new_width, axis=3)
    means = fine.reshape(2, channels, new_height, height, new_width, width).mean(axis=(3, 5))
    expected = np.floor(means + 0.5).transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(average_down(planes, (new_height, new_width)), expected)


def test_a_large_image_is_averaged_without_rounding_error():
    planes = np.full((1, 1, 1001, 1001), 254, np.uint8)
    planes.reshape(-1)[: 1001**2 // 2] = 255
    assert average_down(planes, (1, 1)).item() == 254
    planes[0, 0, -1, -1] = 255
    assert average_down(planes, (1, 1)).item() == 255


@pytest.mark.parametrize(
    ("height", "width", "size", "message"),
    [
        (30, 30, None, "30x30.*multiple of 4, at most 28"),
        (32, 32, 18, "18x18.*at most 32"),
        (32, 32, 0, "0x0"),
        (16, 16, 32, "never enlarged.*at most 16"),
        (3, 8, None, "at least 4"),
    ],
)
def test_sides_that_the_network_cannot_take_are_refused(height, width, size, message):
    with pytest.raises(UserError, match=message):
        target_shape(height, width, size)


@given(st.lists(st.integers(3, 60), min_size=1, max_size=6))
def test_a_split_uses_each_image_once_and_keeps_each_class_in_proportion(counts):
    labels = np.repeat(range(len(counts)), counts)
    parts = stratified_split(labels, (3, 1, 1))
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    for part, share in zip(parts, (0.6, 0.2, 0.2), strict=True):
        found = np.bincount(labels[part], minlength=len(counts))
        assert found.min() >= 1
        assert found == pytest.approx(share * np.array(counts), abs=2)
