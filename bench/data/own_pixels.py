"""Turning image files into 8-bit pixels that show what the files show.

The background and the 16-bit scale are chosen once for a whole set, so that its images stay comparable.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from methods.errors import UserError

SUFFIXES = {
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".dib", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".tga", ".pcx", ".qoi"),
}
_SIGNED_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000", "QOI")
"""Those that their first bytes identify."""
_DAMAGE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
WHITE, BLACK, GREY = _BACKGROUNDS = (255, 0, 128)
_VISIBLE_CONTRAST = 32
_FEW_LEVELS = 16
_DEPTHS = (1, 2, 4, 8, 10, 12, 14, 16)
"""The numbers of bits that sensors and programs use."""
_SAVE_AS_8_BITS = "Scale the images to 0 to 255 yourself, and save them with 8 bits."


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int]
    grey: bool
    deep: bool
    """Whether a channel has more than 8 bits."""
    transparent: bool


@dataclass(frozen=True)
class Rendering:
    channels: int
    background: int
    floor: int
    bits: int
    """Grey files with more than 8 bits use this many, counted up from `floor`."""

    def pixels(self, file: Path) -> tuple[np.ndarray, str]:
        """The image as H x W x C, and what changed it beyond taking each colour's top 8 bits, if anything did."""
        image, change = _load(file), ""
        if image.mode.startswith("I"):  # Pillow's own conversion would clip at 255
            image = Image.fromarray(self.narrow(np.asarray(image)).astype(np.uint8))
            change = "" if (self.floor, self.bits) == (0, 16) else f"{self.bits} bits from {self.floor}"
        elif rgba := _with_transparency(image):
            image = _flatten(rgba, self.background)
            change = "" if _shows_as_stored(rgba, image) else f"on {self.background}"
        return np.atleast_3d(np.asarray(image.convert("L" if self.channels == 1 else "RGB"))), change

    def narrow(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.int64) - self.floor
        return values >> (self.bits - 8) if self.bits >= 8 else values * (255 // (2**self.bits - 1))


def is_image(file: Path) -> bool:
    """Whether the content is an image's, whatever the name says."""
    try:
        if file.is_file():
            Image.open(file, formats=_SIGNED_FORMATS).close()
            return True
    except _DAMAGE:
        pass
    return False


def read_header(file: Path) -> Header:
    with _naming(file), Image.open(file) as image:
        if image.mode == "F":
            raise ValueError("its 32-bit pixels have no known range")
        deep_grey = image.mode.startswith("I")
        # Pillow gives 16-bit colour an 8-bit mode, and only its decoder's arguments tell.
        deep = deep_grey or any(re.search(";16[BLN]|65535", str(tile.args)) for tile in image.tile)
        grey = deep_grey or image.mode in ("1", "L", "LA")
        return Header((image.height, image.width), grey, deep, image.has_transparency_data and not deep_grey)


def choose_rendering(headers: dict[Path, Header], channels: int) -> Rendering:
    _refuse_dark_deep_colour([file for file, header in headers.items() if header.deep and not header.grey])
    background = _background([file for file, header in headers.items() if header.transparent])
    deep = [file for file, header in headers.items() if header.deep and header.grey]
    if not deep:
        return Rendering(channels, background, 0, 16)
    ranges = np.array([(values.min(), values.max()) for values in (np.asarray(_load(file)) for file in deep)], np.int64)
    low, high = int(ranges.min()), int(ranges.max())
    # Values in a narrow band far from zero, as of a thermal camera, would all become one grey.
    floor = low if low < 0 or (high > 255 and 0 < high - low < high // _FEW_LEVELS) else 0
    bits = next((depth for depth in _DEPTHS if high - floor < 2**depth), None)
    brightest = deep[ranges[:, 1].argmax()]
    if bits is None:
        raise UserError(f"{brightest} has 32-bit pixels up to {high:,}, which have no known range. {_SAVE_AS_8_BITS}")
    rendering = Rendering(channels, background, floor, bits)
    spans, narrow_spans = np.diff(ranges)[:, 0], np.diff(rendering.narrow(ranges))[:, 0]
    for levels, tolerated_share in ((2, 0.1), (_FEW_LEVELS, 0.5)):
        if (faded := (spans >= _FEW_LEVELS) & (narrow_spans < levels)).mean() > tolerated_share:
            raise UserError(
                f"The 16-bit images do not share one scale: {brightest} reaches {high:,}, beside which "
                f"{faded.sum():,} of {len(deep):,}, such as {deep[faded.argmax()]}, would be nearly blank. "
                f"{_SAVE_AS_8_BITS}"
            )
    return rendering


def _refuse_dark_deep_colour(files: list[Path]) -> None:
    if files and all(np.asarray(_load(file).convert("RGB")).max() < 2 ** (_DEPTHS[-2] - 8) for file in files):
        raise UserError(
            f"{files[0]} has 16-bit colour and uses few of the bits. Only the top 8 can be read from such files, "
            f"and they are nearly black. {_SAVE_AS_8_BITS}"
        )


def _background(files: list[Path]) -> int:
    """White, as viewers show it, unless that would hide a drawing or the files are drawn for black."""
    most_hidden, stored_on_black = dict.fromkeys(_BACKGROUNDS, 0.0), True
    for file in files:
        if rgba := _with_transparency(_load(file)):
            stored_on_black = stored_on_black and _shows_as_stored(rgba, _flatten(rgba, BLACK))
            pixels = np.asarray(rgba, np.int16)
            for background, share in most_hidden.items():
                hidden = np.abs(pixels[..., :3] - background).max(axis=-1) < _VISIBLE_CONTRAST
                most_hidden[background] = max(share, np.average(hidden, weights=pixels[..., 3]))
    if stored_on_black and most_hidden[BLACK] < 0.05:
        return BLACK
    showing = (background for background, share in most_hidden.items() if share < 0.9)
    return next(showing, min(most_hidden, key=most_hidden.__getitem__))


def _with_transparency(image: Image.Image) -> Image.Image | None:
    """The image as RGBA, if its opacity varies. An opacity that is the same everywhere draws nothing."""
    if not image.has_transparency_data:
        return None
    rgba = image.convert("RGBA")
    least, most = rgba.getchannel("A").getextrema()
    return rgba if least != most else None


def _flatten(rgba: Image.Image, background: int) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", rgba.size, (*[background] * 3, 255)), rgba).convert("RGB")


def _shows_as_stored(rgba: Image.Image, flattened: Image.Image) -> bool:
    return flattened.tobytes() == rgba.convert("RGB").tobytes()


def _load(file: Path) -> Image.Image:
    with _naming(file), Image.open(file) as image:
        return ImageOps.exif_transpose(image)


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UserError(
            f"Cannot read the image {file}: {error}. Save it again as PNG or JPEG, or remove it."
        ) from error
