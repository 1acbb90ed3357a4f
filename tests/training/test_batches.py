import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.data.images import Images, Split
from bench.training.batches import Feed, Pixels

MEAN, STD = (120.0, 110.0, 100.0), (60.0, 50.0, 40.0)
SPLIT = Split(np.random.default_rng(0).integers(256, size=(50, 8, 12, 3), dtype=np.uint8), np.arange(50))
PIXELS = Pixels(
    Images("noise", SPLIT, SPLIT, SPLIT, 50, MEAN, STD, True, 2, ""), SPLIT, torch.device("cpu"), torch.float64
)


@given(st.lists(st.tuples(st.integers(0, 49), st.integers(0, 4), st.integers(0, 4), st.integers(0, 1)), min_size=1))
def test_a_whole_batch_is_augmented_as_single_images_would_be(draws):
    batch = PIXELS.batch(np.array(draws)[:, 0].copy(), torch.tensor(draws)[:, 1:])
    for image, label, (source, top, left, mirrored) in zip(batch.images, batch.labels, draws, strict=True):
        original = SPLIT.images[source, :, ::-1] if mirrored else SPLIT.images[source]
        crop = np.pad(original, ((2, 2), (2, 2), (0, 0)))[top : top + 8, left : left + 12]
        np.testing.assert_allclose(image.permute(1, 2, 0), (crop - MEAN) / STD)
        assert label == source
    assert batch.images.is_contiguous(memory_format=torch.channels_last)


def test_an_epoch_repeats_no_image_and_the_next_has_another_order():
    feed = Feed(PIXELS, 10, 0, "training")
    first, second = ([int(label) for _ in range(5) for label in feed.next().labels] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second


def test_a_sampler_can_choose_the_images():
    feed = Feed(PIXELS, 10, 0, "training")
    assert feed.next(np.full(50, 7)).labels.tolist() == feed.next().labels.tolist() == [7] * 10


def test_fixed_batches_are_even_and_hold_no_image_twice():
    batches = PIXELS.fixed_batches(41, 20)
    assert [len(batch.labels) for batch in batches] == [14, 14, 13]
    assert len({int(label) for batch in batches for label in batch.labels}) == 41


def test_without_crops_an_image_is_only_ever_mirrored():
    batch = Feed(PIXELS, 50, 0, "training", crop=False).next()
    plain = PIXELS.batch(batch.indices).images
    same, mirrored = ((batch.images == each).flatten(1).all(1) for each in (plain, plain.flip(3)))
    assert (same ^ mirrored).all() and same.any() and mirrored.any()


def test_cutout_zeroes_one_square_with_a_uniform_centre_and_changes_nothing_else():
    plain, cut = Feed(PIXELS, 50, 0, "training"), Feed(PIXELS, 50, 0, "training", cutout=0.5)
    areas = []
    for _ in range(20):
        whole, holed = plain.next().images, cut.next().images
        hole = (holed == 0).all(1)
        assert torch.equal(holed, whole.masked_fill(hole[:, None], 0))
        rows, columns = hole.any(2).sum(1), hole.any(1).sum(1)
        assert torch.equal(hole.sum((1, 2)), rows * columns)
        assert (rows.min(), rows.max(), columns.min(), columns.max()) == (2, 4, 3, 6)
        areas += (rows * columns).tolist()
    # A quarter of each side's length is lost at the borders, on half of the draws.
    assert abs(np.mean(areas) - 4 * 6 * (7 / 8) ** 2) < 0.5
