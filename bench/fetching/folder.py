"""Where data lies on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from methods.errors import UserError


def data_folder() -> Path:
    return Path(os.environ.get("OGLBENCH_DATA") or user_cache_path("ogl-bench")).expanduser().absolute()


@contextmanager
def writing_to_data_folder() -> Iterator[Path]:
    """The data folder, created if need be. A full disk or a read-only folder becomes a `UserError`."""
    folder = data_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise UserError(
            f"Cannot write to the data folder {folder}: {error.strerror or error}. "
            "Free some space, or set OGLBENCH_DATA to a folder that you can write to."
        ) from error
