"""Own images as files, in a folder for each class."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from bench.data.own import SPLIT_NAMES, Part, require_room
from bench.data.resizing import average_down, target_shape
from methods.errors import UserError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MIXED_SIZE = 32
"""The side to which images of several sizes are brought when no size is asked for."""
_GREY_MODES = {"1", "L", "LA", "I;16", "I;16B"}
_LAYOUT = "Keep a folder of images for each class, optionally inside folders called train, valid and test."


def read_folder(root: Path, size: int | None) -> dict[str, Part]:
    files = {name: _labelled_files(folder) for name, folder in _split_folders(root).items()}
    headers = [_header(file) for labelled in files.values() for file in labelled]
    shape = _common_shape({shape for shape, _ in headers}, size)
    channels = 1 if all(mode in _GREY_MODES for _, mode in headers) else 3
    require_room(root, len(headers) * shape[0] * shape[1] * channels, "Set a smaller data.size, or use fewer images.")
    return {name: _decode(labelled, shape, channels) for name, labelled in files.items()}


def _common_shape(shapes: set[tuple[int, int]], size: int | None) -> tuple[int, int]:
    if len(shapes) == 1:
        return target_shape(*shapes.pop(), size)
    side = MIXED_SIZE if size is None else size
    longest = max(side, *map(max, shapes))  # among images of several sizes, the small ones are enlarged
    return target_shape(longest, longest, side)


def _split_folders(root: Path) -> dict[str, Path]:
    folders = _subfolders(root)
    named = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    # A lone "train" that holds images, among other folders, is a class: the vehicle.
    if not named or (len(named) == 1 and len(folders) > 1 and not _subfolders(named[0])):
        return {"train": root}
    splits = {SPLIT_NAMES[folder.name.lower()]: folder for folder in named}
    if len(splits) < len(folders):
        names = ", ".join(folder.name for folder in folders)
        raise UserError(f"{root} holds the folders {names}, which are not one for each split. {_LAYOUT}")
    return splits


def _labelled_files(folder: Path) -> dict[Path, str]:
    """Each image's class, in an order that does not depend on the file system."""
    classes = _subfolders(folder)
    if not classes:
        raise UserError(f"{folder} has no class folders. {_LAYOUT}")
    if loose := [entry for entry in _visible(folder) if entry.suffix.lower() in SUFFIXES]:
        raise UserError(f"{loose[0]} lies outside the class folders, so it has no label. Move it into one, or away.")
    labelled: dict[Path, str] = {}
    for class_folder in classes:
        files = list(_image_files(class_folder))
        if not files:
            raise UserError(f"{class_folder} holds no images ({', '.join(SUFFIXES)}). Add some, or remove the folder.")
        labelled |= dict.fromkeys(files, class_folder.name)
    return labelled


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]


def _image_files(folder: Path) -> Iterator[Path]:
    for entry in _visible(folder):
        if entry.suffix.lower() in SUFFIXES:
            yield entry
        elif entry.is_dir():
            yield from _image_files(entry)


def _visible(folder: Path) -> list[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__"))]
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    return sorted(entries, key=lambda entry: entry.name)


def _header(file: Path) -> tuple[tuple[int, int], str]:
    with _naming(file), Image.open(file) as image:
        if image.mode in ("I", "F"):
            raise ValueError("its 32-bit pixels have no known range")
        return (image.height, image.width), image.mode


def _decode(labelled: dict[Path, str], shape: tuple[int, int], channels: int) -> Part:
    images, state = np.empty((len(labelled), *shape, channels), np.uint8), hashlib.sha256()
    for position, file in enumerate(labelled):
        with _naming(file):
            content = file.read_bytes()
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        state.update(hashlib.sha256(content).digest())  # not the pixels: JPEG decoders differ in the last bit
        if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        pixels = np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB")))
        images[position] = average_down(pixels.transpose(2, 0, 1)[None], shape)[0]
    return Part(images, np.array(list(labelled.values())), state.hexdigest())


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(
            f"Cannot read the image {file}: {error}. Save it again as PNG or JPEG, or remove it."
        ) from error
