"""Own images as files, in a folder for each class."""

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from bench.data.own import Part, Stored, fingerprint, require_room
from bench.data.own_cache import Files, cached, part_of
from bench.data.own_layout import find_images
from bench.data.own_pixels import Rendering, choose_rendering, read_header
from bench.data.resizing import average_down, target_shape

MIXED_SIZE = 32
"""The side to which images of several sizes are brought when no size is asked for."""


def read_folder(root: Path, size: int | None) -> Stored:
    files, left_out = find_images(root)
    return Stored(cached(root, size, files, partial(_decode_all, root, size, files)), left_out)


def _decode_all(root: Path, size: int | None, files: Files) -> dict[str, Part]:
    headers = {file: read_header(file) for labelled in files.values() for file in labelled}
    shape = _common_shape({header.shape for header in headers.values()}, size)
    channels = 1 if all(header.grey for header in headers.values()) else 3
    require_room(root, len(headers) * shape[0] * shape[1] * channels, "Set a smaller data.size, or use fewer images.")
    rendering = choose_rendering(headers, channels)
    return {name: _decode(labelled, shape, rendering) for name, labelled in files.items()}


def _common_shape(shapes: set[tuple[int, int]], size: int | None) -> tuple[int, int]:
    if len(shapes) == 1:
        return target_shape(*shapes.pop(), size)
    side = MIXED_SIZE if size is None else size
    longest = max(side, *map(max, shapes))  # among images of several sizes, the small ones are enlarged
    return target_shape(longest, longest, side)


def _decode(labelled: Mapping[Path, str], shape: tuple[int, int], rendering: Rendering) -> Part:
    images, state = np.empty((len(labelled), *shape, rendering.channels), np.uint8), hashlib.sha256()
    fingerprints = []
    for position, file in enumerate(labelled):
        pixels, change = rendering.pixels(file)
        # The file and not the pixels: JPEG decoders differ in the last bit.
        state.update(hashlib.sha256(file.read_bytes()).digest() + change.encode())
        fingerprints.append(fingerprint(pixels))
        images[position] = average_down(pixels.transpose(2, 0, 1)[None], shape)[0]
    return part_of(labelled, images, state.hexdigest(), np.array(fingerprints))
