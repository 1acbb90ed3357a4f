"""The space, images and table that runs share. Each is read and checked once, however many runs are planned."""

from dataclasses import dataclass
from typing import Any

from bench.data.images import Images, describe, load_images
from bench.data.table import find_table
from bench.experiments.fitting import require_working
from bench.experiments.rehearsal import ended_after
from bench.runs.settings import SPACE, Sections
from bench.runs.spec import Kind
from bench.spaces.registry import load_space
from bench.spaces.space import Shape, Space
from bench.spaces.table import Table
from bench.training.settings import NetworkSettings
from bench.training.trainer import shape_of


@dataclass(frozen=True)
class Stage:
    space: Space
    shape: Shape
    images: Images
    table: Table | None


class Stages:
    """It adds to `notes` what was read from a user's images."""

    def __init__(self, notes: list[str], deadline: float) -> None:
        self.notes, self.deadline = notes, deadline
        self._images: dict[tuple[Any, ...], Images] = {}
        self._tables: dict[tuple[Any, ...], Table | None] = {}
        self._working: set[tuple[Space, Shape]] = set()

    def of(self, config: Sections, kind: Kind) -> Stage:
        space, data = load_space(config[SPACE]["name"]), config["data"]
        if (key := (data["name"], data["size"])) not in self._images:
            self._images[key] = load_images(*key)
            if (read := describe(self._images[key])) and read not in self.notes:
                self.notes.append(read)
        images = self._images[key]
        shape = shape_of(NetworkSettings(**config["network"]), images)
        if (space, shape) not in self._working:
            with ended_after(self.deadline):
                require_working(space, shape)
            self._working.add((space, shape))
        choice = data["table"] if kind in ("rank", "retrain") else "none"
        if (space, key, choice) not in self._tables:
            self._tables[space, key, choice] = find_table(images, choice, space)
        return Stage(space, shape, images, self._tables[space, key, choice])
