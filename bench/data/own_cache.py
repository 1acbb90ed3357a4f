"""A folder's images, kept as they were decoded, since every run would otherwise decode them again."""

import os
import time
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL

from bench.data.own import Part
from bench.fetching.folder import data_folder
from bench.files import atomic_file, digest

FEWEST_FILES = 200
SETTLED_SECONDS = 3.0
"""Some file systems' clocks are so coarse that a second edit within this time would leave no trace."""
_ARRAYS = ("images", "checksum", "fingerprints")

Files = Mapping[str, Mapping[Path, str]]
"""For each split, the class of each file."""


def cached(root: Path, size: int | None, files: Files, decode: Callable[[], dict[str, Part]]) -> dict[str, Part]:
    """One file for each folder and size. It is replaced when an image, the decoder or our own code changes."""
    images = [file for labelled in files.values() for file in labelled]
    if len(images) < FEWEST_FILES:
        return decode()
    stamps = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, images)]
    code = [file.read_text("utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))]
    names = {name: [os.path.relpath(file, root) for file in labelled] for name, labelled in files.items()}
    key = digest([names, stamps, PIL.__version__, code])
    path = data_folder() / "decoded" / f"{digest([str(root.resolve()), size])}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as kept:
        if kept["key"] == key:
            return {
                name: part_of(labelled, *(kept[f"{name} {array}"] for array in _ARRAYS))
                for name, labelled in files.items()
            }
    is_settled = time.time() - max(max(stamp[1:]) for stamp in stamps) / 1e9 > SETTLED_SECONDS
    parts = decode()
    if is_settled:
        arrays = {f"{name} {array}": getattr(part, array) for name, part in parts.items() for array in _ARRAYS}
        with suppress(OSError), atomic_file(path) as file:
            # The data folder may be shared, and the user's images may not be.
            Path(file.name).chmod(0o600)
            np.savez(file, key=key, **arrays)
    return parts


def part_of(labelled: Mapping[Path, str], images: np.ndarray, checksum: object, fingerprints: np.ndarray) -> Part:
    names = [str(file) for file in labelled]
    return Part(images, np.array(list(labelled.values())), str(checksum), fingerprints, names.__getitem__)
