"""Own images as arrays in one .npz file."""

import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from bench.data.labelled import checksum
from bench.data.own import SPLIT_NAMES, Part, require_room
from bench.data.resizing import average_down, target_shape
from methods.errors import UserError

MAX_CHANNELS = 4
_DAMAGE = (OSError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)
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
_EXAMPLE = (
    "Save them like np.savez(path, x=images, y=labels), or as x_train, y_train, x_valid, y_valid, x_test, y_test."
)


def read_npz(path: Path, size: int | None) -> dict[str, Part]:
    arrays = _read_arrays(path)
    planes = {split: _as_planes(path, *found["images"]) for split, found in arrays.items()}
    shapes = {array.shape[1:] for array in planes.values()}
    if len(shapes) > 1:
        raise UserError(f"The splits of {path} differ in channels or size: {sorted(shapes)}. Make them alike.")
    _, height, width = shapes.pop()
    shape = target_shape(height, width, size)
    in_unit_range = all(array.max() <= 1 for array in planes.values())
    parts = {}
    for split, found in arrays.items():
        pixels = _as_bytes(path, found["images"][0], planes[split], in_unit_range)
        classes = _as_classes(path, *found["labels"], len(pixels))
        parts[split] = Part(average_down(pixels, shape), classes, checksum(pixels))
    return parts


def _read_arrays(path: Path) -> dict[str, dict[str, tuple[str, np.ndarray]]]:
    """The key and the array for each split and role."""
    try:
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        require_room(path, byte_count, "Save fewer or smaller images, as uint8.")
        with np.load(path, allow_pickle=False) as file:
            return {
                split: {role: (key, np.asarray(file[key])) for role, key in keys.items()}
                for split, keys in _assign_keys(path, file.files).items()
            }
    except _DAMAGE as error:
        raise UserError(f"{path} cannot be read as an .npz file: {error}. Save it again with np.savez.") from error
    except ValueError as error:
        raise UserError(
            f"{path} holds an array that is damaged or made of Python objects, and pickles are never loaded ({error}). "
            "Save arrays of numbers or strings; keep images of several sizes in a folder for each class."
        ) from error


def _assign_keys(path: Path, keys: list[str]) -> dict[str, dict[str, str]]:
    splits: dict[str, dict[str, str]] = {}
    for key in keys:
        if meaning := _KEYS.get(re.sub(r"[\W_]", "", key.lower())):
            split, role = meaning
            if (other := splits.setdefault(split, {}).setdefault(role, key)) != key:
                raise UserError(f"In {path} both '{other}' and '{key}' could be the {split} {role}. Keep one of them.")
    if "arr_2" in keys or not splits or any(len(roles) < 2 for roles in splits.values()):
        raise UserError(f"The keys of {path} ({', '.join(keys)}) do not pair images with labels. {_EXAMPLE}")
    return splits


def _as_planes(path: Path, key: str, array: np.ndarray) -> np.ndarray:
    """A view of the images as N x C x H x W."""
    found = f"'{key}' in {path} has shape {array.shape} and type {array.dtype}"
    if array.ndim not in (3, 4) or not array.size or array.dtype.kind not in "buif":
        raise UserError(f"{found}, which is not a stack of images. Save numbers as N x H x W x C, or N x H x W.")
    if array.ndim == 3:
        return array[:, None]
    first, last = array.shape[1], array.shape[3]
    if first == last or min(first, last) > MAX_CHANNELS:
        raise UserError(
            f"{found}, so it is ambiguous which axis holds the channels. "
            f"Save 1 to {MAX_CHANNELS} channels, and fewer of them than a side has pixels."
        )
    return array if first < last else array.transpose(0, 3, 1, 2)


def _as_bytes(path: Path, key: str, planes: np.ndarray, in_unit_range: bool) -> np.ndarray:
    low, high = planes.min(), planes.max()
    if in_unit_range and low >= 0:
        return np.rint(planes * np.float32(255)).astype(np.uint8)
    if low >= 0 and high <= 255 and (planes.dtype.kind != "f" or (planes == np.rint(planes)).all()):
        return planes.astype(np.uint8, copy=False)
    raise UserError(
        f"'{key}' in {path} has values from {low:g} to {high:g}, so its scale is ambiguous. "
        "Save pixels that are not normalised: whole numbers from 0 to 255, or fractions from 0 to 1, in every split."
    )


def _as_classes(path: Path, key: str, labels: np.ndarray, count: int) -> np.ndarray:
    found = f"'{key}' in {path}"
    if labels.shape[:1] != (count,):
        raise UserError(f"{found} has shape {labels.shape}, but there are {count:,} images. Give each image one label.")
    if labels.size == count:
        labels = labels.reshape(count)
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    else:
        raise UserError(f"{found} gives an image several labels, and is not one-hot. Give each image one class.")
    if labels.dtype.kind in "SU":
        return np.char.decode(labels, errors="backslashreplace") if labels.dtype.kind == "S" else labels
    if labels.dtype.kind not in "buif" or not np.isfinite(labels).all() or (labels % 1).any():
        raise UserError(f"{found} has labels that are not classes. Use whole numbers or strings.")
    return labels.astype(np.int64)
