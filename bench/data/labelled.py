"""Labelled images in memory, and the checksum that identifies them."""

import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Split:
    images: np.ndarray
    """uint8, N x H x W x C, contiguous and writable."""
    labels: np.ndarray
    """int64, counted from 0."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Images:
    name: str
    """The key into a table: `digits`, `cifar10`, `cifar100`, `imagenet16` or `custom`."""
    train: Split
    valid: Split
    test: Split
    classes: int
    mean: tuple[float, ...]
    """For each channel, of 255; `std` likewise."""
    std: tuple[float, ...]
    flip: bool
    padding: int
    """Black pixels added on each side before a random crop."""
    digest: str
    """Identifies the source images, labels and split, whatever their size in memory and their path."""
    class_names: tuple[str, ...] = ()
    """By label, for the user's own images."""
    left_out: tuple[str, ...] = ()
    """A phrase for each kind of thing among the user's files that was not read."""


def checksum(*arrays: np.ndarray) -> str:
    """Sixteen hex digits that identify the shapes and values of integer arrays, on any platform."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(repr(array.shape).encode())
        state.update(np.ascontiguousarray(array, dtype=np.uint8 if array.dtype == np.uint8 else "<i8").data)
    return state.hexdigest()[:16]
