"""Cluttered digits: a small, hard task that needs no download.

The source is the Optical Recognition of Handwritten Digits data (Alpaydin and Kaynak 1998, UCI Machine Learning
Repository), as bundled with scikit-learn. The shipped table holds for exactly these pixels.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np

from bench.data.draws import draw, stratified_split
from bench.data.labelled import Images, Split, checksum
from bench.data.resizing import average_down, target_shape

COUNTS = {"train": 16_384, "valid": 2_048, "test": 4_096}
SOURCE_SHARES = (3, 1, 1)
CANVAS, DIGIT, FRAGMENT = 16, 8, 4
FRAGMENTS = 4
MEAN, STD = (41.3,), (81.6,)


def load_digits(size: int | None) -> Images:
    shape = target_shape(CANVAS, CANVAS, size)
    cluttered, digest = _cluttered()
    train, valid, test = (
        Split(average_down(canvases[:, None], shape), labels.copy()) for canvases, labels in cluttered
    )
    return Images("digits", train, valid, test, 10, MEAN, STD, flip=False, padding=0, digest=digest)


@cache
def _cluttered() -> tuple[list[tuple[np.ndarray, np.ndarray]], str]:
    """The canvases and labels of each split, and their checksum."""
    splits = [_clutter(name, *source) for name, source in source_digits().items()]
    return splits, checksum(*(array for split in splits for array in split))


def source_digits() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The 8x8 digits and labels from which each split is made. No digit serves two splits."""
    # Read as a file: importing scikit-learn would add two seconds to every run.
    path = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    rows = np.loadtxt(str(path), delimiter=",", dtype=np.int64)
    digits, labels = (rows[:, :-1] * 255 // 16).astype(np.uint8).reshape(-1, DIGIT, DIGIT), rows[:, -1]
    parts = stratified_split(labels, SOURCE_SHARES)
    return {name: (digits[part], labels[part]) for name, part in zip(COUNTS, parts, strict=True)}


def _clutter(split: str, digits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Canvases that hold one whole digit and fragments of others. Where they overlap, the brighter pixel stays."""
    count = COUNTS[split]
    canvases = np.zeros((count, CANVAS, CANVAS), np.uint8)

    def paste(purpose: str, sources: np.ndarray, side: int) -> None:
        cut = _windows(f"{purpose} cut", sources, side, DIGIT)
        place = _windows(f"{purpose} place", np.arange(count), side, CANVAS)
        np.put(canvases, place, np.maximum(canvases.take(place), digits.take(cut)))

    chosen = np.arange(count) % len(digits)
    paste(f"{split} digit", chosen, DIGIT)
    for fragment in range(FRAGMENTS):
        purpose = f"{split} fragment {fragment}"
        others = (chosen + 1 + draw(purpose, (count,), len(digits) - 1)) % len(digits)
        paste(purpose, others, FRAGMENT)
    return canvases, labels[chosen]


def _windows(purpose: str, images: np.ndarray, side: int, image_side: int) -> np.ndarray:
    """Flat positions of one random square window in each of the given images of a stack."""
    top, left = draw(purpose, (2, len(images)), image_side - side + 1)
    window = np.arange(side)[:, None] * image_side + np.arange(side)
    return ((images * image_side + top) * image_side + left)[:, None, None] + window
