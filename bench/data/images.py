"""The one door to every set of images."""

from pathlib import Path

import numpy as np

from bench.data.digits import load_digits
from bench.data.labelled import Images, Split
from bench.data.official import OFFICIAL, load_official
from bench.data.own import assemble, listing
from bench.data.own_folder import read_folder
from bench.data.own_npz import read_npz
from bench.data.resizing import SIDE_MULTIPLE
from methods.errors import UserError, suggest

__all__ = ["NAMES", "Images", "Split", "describe", "identify_images", "load_images"]

NAMES = ("digits", *OFFICIAL)


def load_images(name: str, size: int | None = None) -> Images:
    """A built-in or official set by its name, or the user's own by its path, averaged down to `size` if given."""
    if name == "digits":
        return load_digits(size)
    if name in OFFICIAL:
        return load_official(OFFICIAL[name], size)
    path = Path(name).expanduser()
    own = "Own images are a folder with a folder for each class, or an .npz file."
    if not name or not path.exists():
        raise UserError(f"'{name}' is neither a data set nor a path that exists. {suggest(name, NAMES)} {own}")
    if path.is_dir():
        return assemble(path, read_folder(path, size))
    if path.suffix.lower() == ".npz":
        return assemble(path, read_npz(path, size))
    raise UserError(f"{path} is not a set of images. {own}")


def identify_images(name: str) -> Images:
    """The images at the smallest size, which every set allows and which leaves the digest as it is."""
    return load_images(name, SIDE_MULTIPLE)


def describe(images: Images) -> str:
    """The classes and counts that were read from the user's files, and what was not read. Empty for other sets."""
    if not images.class_names:
        return ""
    splits = {"train": images.train, "valid": images.valid, "test": images.test}
    counts = np.bincount(np.concatenate([split.labels for split in splits.values()]))
    classes = listing([f"{name} ({count:,})" for name, count in zip(images.class_names, counts, strict=True)])
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in splits.items())
    left_out = f" Left out: {'; '.join(images.left_out)}." if images.left_out else ""
    return f"Read {images.classes:,} classes: {classes}.\nImages: {sizes}.{left_out}"
