"""Averaging images down to a size that the network can take."""

import math
from functools import lru_cache

import numpy as np

from methods.errors import UserError

SIDE_MULTIPLE = 4
"""The network halves its feature maps twice."""
_CHUNK_PIXELS = 2**19


def target_shape(height: int, width: int, size: int | None) -> tuple[int, int]:
    """The height and width after averaging down to `size`, if the network can take them."""
    shortest = min(height, width)
    largest = shortest - shortest % SIDE_MULTIPLE
    if not largest:
        raise UserError(f"The images are {height}x{width} pixels. Enlarge them to at least {SIDE_MULTIPLE} a side.")
    remedy = f"Set data.size to a multiple of {SIDE_MULTIPLE}, at most {largest}."
    if size is not None and size > shortest:
        raise UserError(f"data.size is {size}, but the images are {height}x{width} and are never enlarged. {remedy}")
    shape = (height, width) if size is None else (size, size)
    if any(side <= 0 or side % SIDE_MULTIPLE for side in shape):
        raise UserError(f"The network halves images twice, so it cannot take {shape[0]}x{shape[1]} pixels. {remedy}")
    return shape


def crop_padding(shape: tuple[int, ...]) -> int:
    """The benchmark's 4 pixels at 32x32 and 2 at 16x16, in proportion at other sizes."""
    return min(shape) // 8


def average_down(planes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Turn N x C x H x W into N x h x w x C. A new pixel is the mean of the area that it covers, halves rounded up."""
    count, channels = planes.shape[:2]
    images = np.empty((count, *shape, channels), np.uint8)
    step = max(1, _CHUNK_PIXELS // math.prod(planes.shape[1:]))  # keeps the intermediate sums in the processor's cache
    for start in range(0, count, step):
        means = _area_means(planes[start : start + step], shape)
        for channel in range(channels):  # several times as fast as one transposed copy
            images[start : start + step, :, :, channel] = means[:, channel]
    return images


def _area_means(planes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    height, width = planes.shape[2:]
    if (height, width) == shape:
        return planes
    rows, columns = _overlaps(height, shape[0]), _overlaps(width, shape[1])
    area = int(rows[0].sum() * columns[0].sum())
    # Every sum is a whole number that the float type holds exactly, so the result does not depend on the BLAS.
    exact = np.float32 if 512 * area < 2**24 else np.float64
    narrow = planes.astype(exact, order="C").reshape(-1, width) @ columns.T.astype(exact)
    sums = rows.astype(exact) @ narrow.reshape(*planes.shape[:3], -1)
    return ((sums + area // 2) / area).astype(np.uint8)


@lru_cache(maxsize=16)
def _overlaps(old: int, new: int) -> np.ndarray:
    """How much of each old pixel (columns) lies inside each new one (rows), in the smallest whole numbers."""
    new_starts, old_starts = np.arange(new)[:, None] * old, np.arange(old) * new
    lengths = np.minimum(new_starts + old, old_starts + new) - np.maximum(new_starts, old_starts)
    return np.maximum(lengths, 0) // np.gcd(old, new)
