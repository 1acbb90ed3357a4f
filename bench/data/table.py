"""Finding the ground truth for a space and a set of images."""

import math
import re
from pathlib import Path

from bench.data.images import Images, identify_images
from bench.data.official import OFFICIAL
from bench.fetching.folder import data_folder
from bench.spaces.registry import DEFAULT, load_space
from bench.spaces.space import Architecture, Space
from bench.spaces.table import Table
from bench.spaces.table_files import read_table_file, space_tag
from methods.errors import UserError


def find_table(images: Images, choice: str = "auto", space: Space | None = None) -> Table | None:
    """The table for these images. `choice` is `auto`, `none` or the path of a table file."""
    return _find(space or load_space(), images.name, choice, images)


def load_table(data_name: str, choice: str = "auto", space: Space | None = None) -> Table:
    """As `find_table`, but the table must exist, and a published one is read without its images."""
    space = space or load_space()
    images = None if data_name in OFFICIAL else identify_images(data_name)
    table = _find(space, images.name if images else data_name, choice, images)
    if table is None and choice == "none":
        raise UserError("This needs ground truth, but the table is set to 'none'. Choose 'auto' or a table file.")
    if table is None:
        raise UserError(f"There is no table for {space.title} on {data_name} yet. Train one with `oglbench truth`.")
    return table


def query(table: Table, architecture: Architecture) -> dict[str, dict[str, float | None]]:
    """The validation and test accuracy on each data set for which the table has the architecture."""
    found = {
        name: {"valid": float(table.at(table.valid[name], [architecture])[0]) if name in table.valid else None}
        | {"test": test}
        for name, column in table.test.items()
        if not math.isnan(test := float(table.at(column, [architecture])[0]))
    }
    if not found:
        text = table.space.format(architecture)
        raise UserError(f"The table '{table.name}' lacks {text}. Ask for another architecture, or use another table.")
    return found


def trained_table_path(images: Images, space: Space) -> Path:
    tag = "" if space.name == DEFAULT else "-" + re.sub(r"[^A-Za-z0-9]", "_", space_tag(space))[-100:]
    return data_folder() / "tables" / f"{images.name}-{images.digest}{tag}.json"


def _find(space: Space, name: str, choice: str, images: Images | None) -> Table | None:
    if choice == "none":
        return None
    if choice == "auto" and name in space.datasets:
        table = space.table(name)
        called = f"'{table.name}'"
    else:
        is_named = choice != "auto"
        path = Path(choice).expanduser() if is_named else trained_table_path(images or identify_images(name), space)
        if not (is_named or path.exists()):
            return None
        table, called = read_table_file(path, space), str(path)
    remedy = "Set the table to 'auto', or train one for these images with `oglbench truth`."
    if name not in table.test:
        raise UserError(f"The table {called} is for {', '.join(table.test)}, not for {name}. {remedy}")
    if table.trained_on not in (None, found := table.trained_on and (images or identify_images(name)).digest):
        raise UserError(
            f"The table {called} was trained on other images (digest {table.trained_on}, not {found}). {remedy}"
        )
    return table
