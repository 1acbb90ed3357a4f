import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from bench.data.digits import source_digits
from bench.data.images import load_images


@pytest.fixture(scope="module")
def digits():
    return load_images("digits")


def test_pixels_are_those_on_which_the_shipped_table_was_trained(digits):
    assert digits.digest == "7e066cc2a2debe18"


def test_arrays_are_ready_for_training(digits):
    for split, count in ((digits.train, 16_384), (digits.valid, 2_048), (digits.test, 4_096)):
        assert (split.images.shape, split.images.dtype) == ((count, 16, 16, 1), np.uint8)
        assert (split.labels.shape, split.labels.dtype) == ((count,), np.int64)
        assert split.images.flags.c_contiguous and split.images.flags.writeable
        assert np.bincount(split.labels) / count == pytest.approx([0.1] * 10, abs=0.01)
    assert (*digits.mean, *digits.std) == pytest.approx(
        (digits.train.images.mean(), digits.train.images.std()), abs=0.1
    )
    assert (digits.flip, digits.padding, digits.classes) == (False, 0, 10)


def test_each_of_scikit_learns_digits_serves_exactly_one_split():
    original = load_digits()
    pixels = (original.images * 255 / 16).astype(np.uint8)
    expected = sorted((image.tobytes(), label) for image, label in zip(pixels, original.target, strict=True))
    used = [(image.tobytes(), label) for part in source_digits().values() for image, label in zip(*part, strict=True)]
    assert sorted(used) == expected
    assert len(set(used)) == len(used)


@pytest.mark.parametrize("name", ["train", "valid", "test"])
def test_a_canvas_holds_a_whole_digit_of_its_label_and_split_among_clutter(digits, name):
    sources, labels = source_digits()[name]
    split = getattr(digits, name)
    for canvas, label in zip(split.images[-20:, ..., 0], split.labels[-20:], strict=True):
        windows = sliding_window_view(canvas, (8, 8)).reshape(-1, 1, 8, 8)
        inside = (windows >= sources).all(axis=(2, 3)).any(axis=0)
        assert label in labels[inside]
        assert canvas.sum() > sources[inside].sum(axis=(1, 2)).min()


def test_size_changes_the_images_and_not_the_digest(digits):
    small = load_images("digits", 8)
    assert (small.valid.images.shape, small.digest) == ((2_048, 8, 8, 1), digits.digest)
