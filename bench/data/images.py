"""The one door to every set of images."""

from bench.data.digits import load_digits
from bench.data.labelled import Images, Split
from bench.data.official import OFFICIAL, load_official
from methods.errors import UserError, suggest

__all__ = ["NAMES", "Images", "Split", "load_images"]

NAMES = ("digits", *OFFICIAL)


def load_images(name: str, size: int | None = None) -> Images:
    """A built-in or official set by its name, or the user's own by its path, averaged down to `size` if given."""
    if name == "digits":
        return load_digits(size)
    if name in OFFICIAL:
        return load_official(OFFICIAL[name], size)
    raise UserError(f"'{name}' is not a data set. {suggest(name, NAMES)}")
