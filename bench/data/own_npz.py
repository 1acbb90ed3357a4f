"""Own images as arrays in one .npz file."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib.npyio import NpzFile

from bench.data.labelled import checksum
from bench.data.own import Part, Stored, fingerprint, listing, require_room
from bench.data.own_keys import assign_keys, refuse_unread_splits
from bench.data.resizing import average_down, target_shape
from methods.errors import UserError

MAX_CHANNELS = 4
_DAMAGE = (OSError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


def read_npz(path: Path, size: int | None) -> Stored:
    arrays, others = _read_arrays(path)
    refuse_unread_splits(path, [found["images"][1] for found in arrays.values()], others)
    planes = {split: _as_planes(path, *found["images"]) for split, found in arrays.items()}
    shapes = {array.shape[1:] for array in planes.values()}
    if len(shapes) > 1:
        raise UserError(f"The splits of {path} differ in channels or size: {sorted(shapes)}. Make them alike.")
    _, height, width = shapes.pop()
    shape = target_shape(height, width, size)
    in_unit_range = all(array.max() <= 1 for array in planes.values())
    parts = {}
    for split, found in arrays.items():
        key = found["images"][0]
        pixels = _as_bytes(path, key, planes[split], in_unit_range)
        classes = _as_classes(path, *found["labels"], len(pixels))
        fingerprints = np.array([fingerprint(image) for image in pixels])
        parts[split] = Part(average_down(pixels, shape), classes, checksum(pixels), fingerprints, f"{key}[{{}}]".format)
    return Stored(parts, [f"other arrays ({listing(list(others))})"] if others else [])


def _read_arrays(path: Path) -> tuple[dict[str, dict[str, tuple[str, np.ndarray]]], dict[str, np.ndarray]]:
    """The key and the array for each split and role, and the other arrays by their keys."""
    try:
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        require_room(path, byte_count, "Save fewer or smaller images, as uint8.")
        with np.load(path, allow_pickle=False) as file:
            splits = assign_keys(path, file.files)
            arrays = {
                split: {role: (key, np.asarray(file[key])) for role, key in keys.items()}
                for split, keys in splits.items()
            }
            assigned = {key for keys in splits.values() for key in keys.values()}
            return arrays, {key: _array_unless_pickled(file, key) for key in file.files if key not in assigned}
    except _DAMAGE as error:
        raise UserError(f"{path} cannot be read as an .npz file: {error}. Save it again with np.savez.") from error
    except ValueError as error:
        raise UserError(
            f"{path} holds an array that is damaged or made of Python objects, and pickles are never loaded ({error}). "
            "Save arrays of numbers or strings; keep images of several sizes in a folder for each class."
        ) from error


def _array_unless_pickled(file: NpzFile, key: str) -> np.ndarray:
    try:
        return np.asarray(file[key])
    except ValueError:
        return np.array(None)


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
