"""The user's own images: the rules that hold however they are stored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.data.draws import stratified_split
from bench.data.labelled import Images, Split, checksum
from bench.data.resizing import crop_padding
from bench.files import digest
from methods.errors import UserError

MAX_BYTES = 2 * 2**30
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "valid": "valid",
    "val": "valid",
    "validation": "valid",
    "dev": "valid",
    "test": "test",
    "testing": "test",
}

_COMPLETIONS = {
    frozenset({"train"}): ("train", {"train": 3, "valid": 1, "test": 1}),
    frozenset({"train", "test"}): ("train", {"train": 4, "valid": 1}),
    frozenset({"train", "valid"}): ("valid", {"valid": 1, "test": 1}),
}
"""By the splits that are given: which of them is divided, and in what shares."""


@dataclass(frozen=True)
class Part:
    """One split as the user stored it."""

    images: np.ndarray
    """uint8, N x H x W x C, already at the wanted size."""
    classes: np.ndarray
    """The user's name or number for each image's class."""
    checksum: str
    """Of the source images, before resizing."""


def require_room(path: Path, byte_count: int, remedy: str) -> None:
    if byte_count > MAX_BYTES:
        raise UserError(
            f"The images in {path} would take {byte_count / 2**30:.1f} GiB of memory, "
            f"and the limit is {MAX_BYTES / 2**30:g} GiB. {remedy}"
        )


def assemble(path: Path, parts: dict[str, Part]) -> Images:
    """Number the classes, make the splits that were not given, and measure the training images."""
    if "train" not in parts:
        raise UserError(f"{path} has {' and '.join(parts)} images, but none for training. Add a train split.")
    classes = np.unique(parts["train"].classes)
    if len(classes) < 2:
        raise UserError(f"{path} has training images of only one class, '{classes[0]}'. Give at least two classes.")
    splits = {}
    for name, part in parts.items():
        if unknown := sorted(set(part.classes.tolist()) - set(classes.tolist())):
            raise UserError(
                f"{path}: class {unknown[0]!r} has {name} images but no training images. Add some, or remove the class."
            )
        splits[name] = Split(part.images, np.searchsorted(classes, part.classes).astype(np.int64))
    identity = digest({name: [parts[name].checksum, checksum(split.labels)] for name, split in splits.items()})
    if completion := _COMPLETIONS.get(frozenset(splits)):
        divided, shares = completion
        splits |= _divide(path, splits[divided], shares, classes)
    train = splits["train"]
    mean, std = _channel_statistics(train.images)
    padding = crop_padding(train.images.shape[1:3])
    return Images("custom", train, splits["valid"], splits["test"], len(classes), mean, std, False, padding, identity)


def _divide(path: Path, whole: Split, shares: dict[str, int], classes: np.ndarray) -> dict[str, Split]:
    labels, counts = np.unique(whole.labels, return_counts=True)
    if counts.min() < len(shares):
        raise UserError(
            f"{path}: class '{classes[labels[counts.argmin()]]}' has too few images ({counts.min()}) to divide among "
            f"{', '.join(shares)}. Give it at least {len(shares)}, or provide train, valid and test yourself."
        )
    positions = stratified_split(whole.labels, list(shares.values()))
    return {name: Split(whole.images[part], whole.labels[part]) for name, part in zip(shares, positions, strict=True)}


def _channel_statistics(images: np.ndarray) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """From whole-number sums, which need no float copy of the images and are the same on every machine."""
    pixels = images.reshape(-1, images.shape[-1])
    mean = np.einsum("nc->c", pixels, dtype=np.int64) / len(pixels)
    variance = np.einsum("nc,nc->c", pixels, pixels, dtype=np.int64) / len(pixels) - mean**2
    std = np.sqrt(np.maximum(variance, 1))  # a constant channel must not be divided by zero
    return tuple(mean.tolist()), tuple(std.tolist())
