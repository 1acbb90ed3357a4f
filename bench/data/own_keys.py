"""Which arrays of an .npz file are the images and labels of which split."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bench.data.resizing import SIDE_MULTIPLE
from bench.data.split_names import SPLIT_NAMES, read_split_name, words
from methods.errors import UserError

_ROLES = dict.fromkeys(("x", "images", "image", "imgs", "img", "data", "inputs", "arr0"), "images") | dict.fromkeys(
    ("y", "labels", "label", "targets", "target", "arr1"), "labels"
)
_KEYS = {
    spelling: (split, role)
    for split_word, split in {"": "train", **SPLIT_NAMES}.items()
    for role_word, role in _ROLES.items()
    for spelling in (split_word + role_word, role_word + split_word)
}
"""The split and role of each known key, written in lower case and without separators."""
_ASSIGNING_WORDS = {"split", "splits", "subset", "partition", "set", "usage"}
_EXAMPLE = (
    "Save them like np.savez(path, x=images, y=labels), or as x_train, y_train, x_valid, y_valid, x_test, y_test."
)


def assign_keys(path: Path, keys: list[str]) -> dict[str, dict[str, str]]:
    """The key for each split and role."""
    splits: dict[str, dict[str, str]] = {}
    for key in keys:
        if meaning := _KEYS.get(_squeezed(key)):
            split, role = meaning
            if (other := splits.setdefault(split, {}).setdefault(role, key)) != key:
                raise UserError(f"In {path} both '{other}' and '{key}' could be the {split} {role}. Keep one of them.")
    if "arr_2" in keys or not splits or any(len(roles) < 2 for roles in splits.values()):
        raise UserError(f"The keys of {path} ({', '.join(keys)}) do not pair images with labels. {_EXAMPLE}")
    return splits


def refuse_unread_splits(path: Path, read: list[np.ndarray], others: Mapping[str, np.ndarray]) -> None:
    """Arrays beside the stacks of images in `read` may be anything, except a further split or a way to divide."""
    for key, array in others.items():
        if len(read) == 1 and _divides(key, array):
            raise UserError(
                f"'{key}' in {path} seems to say which images belong to which split, and it would be ignored. "
                f"Divide the images by it, or remove it. {_EXAMPLE}"
            )
        for label_key, labels in others.items():
            paired = labels.ndim <= 2 and array.shape[:1] == labels.shape[:1] and key != label_key
            could_be_images = math.prod(array.shape[1:]) >= SIDE_MULTIPLE**2
            if paired and could_be_images and (_named_alike(key, label_key) or _is_further_stack(array, labels, read)):
                raise UserError(
                    f"'{key}' and '{label_key}' in {path} look like a split, but their names do not say whether it is "
                    f"train, valid or test. Rename or remove them. {_EXAMPLE}"
                )


def _divides(key: str, array: np.ndarray) -> bool:
    """Whether it is an array such as `split`, `is_train` or `test_idx`."""
    split, rest = read_split_name(key)
    selects = split is not None and set(rest) <= {"is", "idx", "ind", "inds", "index", "indices", "indexes", "mask"}
    return array.ndim == 1 and len(array) > 3 and (selects or not _ASSIGNING_WORDS.isdisjoint(words(key)))


def _named_alike(image_key: str, label_key: str) -> bool:
    """Whether the keys differ only in their role, as `x_eval` and `y_eval` do."""
    return not _without_role(image_key, "images").isdisjoint(_without_role(label_key, "labels"))


def _without_role(key: str, role: str) -> set[str]:
    name = _squeezed(key)
    rests = {name.replace(word, "", 1) for word, meaning in _ROLES.items() if meaning == role and word in name}
    return rests | {name} if role == "images" else rests  # as in `holdout` and `holdout_labels`


def _is_further_stack(array: np.ndarray, labels: np.ndarray, read: list[np.ndarray]) -> bool:
    """Masks and other views of the images that were read have their length."""
    alike = array.shape[1:] == read[0].shape[1:] and labels.dtype.kind in "iuf"
    return alike and array.shape[:1] not in [stack.shape[:1] for stack in read]


def _squeezed(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())
