"""The user's own images: the rules that hold however they are stored."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from bench.data.draws import stratified_split
from bench.data.labelled import Images, Split, checksum
from bench.data.own_copies import divide_keeping_copies_together
from bench.data.resizing import crop_padding
from bench.files import digest
from methods.errors import UserError

MAX_BYTES = 2 * 2**30
MAX_SHARED = 0.1
"""The share of a split that may also lie in another one. More than that is no accident of collecting."""
_LISTED = 10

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
    fingerprints: np.ndarray
    """Equal for source images with the same pixels."""
    name_of: Callable[[int], str]
    """Where the user finds the image at a position."""

    def without(self, dropped: np.ndarray) -> "Part":
        kept = np.flatnonzero(~dropped)
        return Part(
            self.images[kept],
            self.classes[kept],
            self.checksum + checksum(kept),
            self.fingerprints[kept],
            lambda position: self.name_of(int(kept[position])),
        )


@dataclass(frozen=True)
class Stored:
    parts: dict[str, Part]
    left_out: list[str]
    """A phrase for each kind of thing that was found and not read."""


def require_room(path: Path, byte_count: int, remedy: str) -> None:
    if byte_count > MAX_BYTES:
        raise UserError(
            f"The images in {path} would take {byte_count / 2**30:.1f} GiB of memory, "
            f"and the limit is {MAX_BYTES / 2**30:g} GiB. {remedy}"
        )


def fingerprint(pixels: np.ndarray) -> bytes:
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()[:16]


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def assemble(path: Path, stored: Stored) -> Images:
    """Number the classes, make the splits that were not given, and measure the training images."""
    parts, left_out = dict(stored.parts), list(stored.left_out)
    classes = _classes(path, parts)
    for earlier, later in combinations([name for name in ("train", "valid", "test") if name in parts], 2):
        if (copies := _copies(path, parts, earlier, later)).any():
            parts[earlier] = parts[earlier].without(copies)
            left_out.append(f"{copies.sum():,} of {earlier} (also in {later})")
            classes = _classes(path, parts)  # a class may have lost its last training image
    splits = {
        name: Split(part.images, np.searchsorted(classes, part.classes).astype(np.int64))
        for name, part in parts.items()
    }
    identity = {name: [parts[name].checksum, checksum(split.labels)] for name, split in splits.items()}
    if completion := _COMPLETIONS.get(frozenset(splits)):
        divided, shares = completion
        whole, weights = splits[divided], list(shares.values())
        _require_enough(path, whole.labels, list(shares), classes)
        if positions := divide_keeping_copies_together(whole.labels, parts[divided].fingerprints, weights):
            identity[divided].append(checksum(*positions))
        for name, chosen in zip(shares, positions or stratified_split(whole.labels, weights), strict=True):
            splits[name] = Split(whole.images[chosen], whole.labels[chosen])
    train = splits["train"]
    mean, std = _channel_statistics(train.images)
    return Images(
        "custom",
        train,
        splits["valid"],
        splits["test"],
        len(classes),
        mean,
        std,
        flip=False,
        padding=crop_padding(train.images.shape[1:3]),
        digest=digest(identity),
        class_names=tuple(map(str, classes.tolist())),
        left_out=tuple(left_out),
    )


def _classes(path: Path, parts: dict[str, Part]) -> np.ndarray:
    if "train" not in parts:
        raise UserError(f"{path} has {' and '.join(parts)} images, but none for training. Add a train split.")
    classes = np.unique(parts["train"].classes)
    if len(classes) < 2:
        raise UserError(f"{path} has training images of only one class, '{classes[0]}'. Give at least two classes.")
    for name, part in parts.items():
        if unknown := sorted(set(part.classes.tolist()) - set(classes.tolist())):
            raise UserError(
                f"{path}: class {unknown[0]!r} has {name} images but no training images. Add some, or remove the class."
            )
    return classes


def _copies(path: Path, parts: dict[str, Part], earlier: str, later: str) -> np.ndarray:
    """Which images of the earlier split are also in the later one."""
    first, second = parts[earlier], parts[later]
    copies, seen = np.isin(first.fingerprints, second.fingerprints), np.isin(second.fingerprints, first.fingerprints)
    if seen.mean() > MAX_SHARED or copies.all():
        twin = np.flatnonzero(first.fingerprints == second.fingerprints[seen.argmax()])[0]
        raise UserError(
            f"{path}: {seen.sum():,} of the {len(seen):,} {later} images are also {earlier} images, so the {later} "
            f"accuracy would be too high. For example, {second.name_of(int(seen.argmax()))} is the same as "
            f"{first.name_of(int(twin))}. Keep each image in one split; a missing valid or test split is made for you."
        )
    return copies


def _require_enough(path: Path, labels: np.ndarray, splits: list[str], classes: np.ndarray) -> None:
    present, counts = np.unique(labels, return_counts=True)
    if counts.min() < len(splits):
        raise UserError(
            f"{path}: class '{classes[present[counts.argmin()]]}' has too few images ({counts.min()}) to divide among "
            f"{', '.join(splits)}. Give it at least {len(splits)}, or provide train, valid and test yourself."
        )


def _channel_statistics(images: np.ndarray) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """From whole-number sums, which need no float copy of the images and are the same on every machine."""
    pixels = images.reshape(-1, images.shape[-1])
    mean = np.einsum("nc->c", pixels, dtype=np.int64) / len(pixels)
    variance = np.einsum("nc,nc->c", pixels, pixels, dtype=np.int64) / len(pixels) - mean**2
    std = np.sqrt(np.maximum(variance, 1))  # a constant channel must not be divided by zero
    return tuple(mean.tolist()), tuple(std.tolist())
