"""An experiment file: which methods and seeds run, with which settings."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from bench.data.images import NAMES as DATA_NAMES
from bench.files import read_toml
from bench.runs.settings import flatten
from methods.errors import UserError, suggest

BUNDLED = Path(__file__).with_name("bundled")
TUNING_TRIALS = "tuning_trials"
"""In an override: the number of trials by which its settings were chosen."""
_PATHS = {"data.name": DATA_NAMES, "data.table": ("auto", "none"), "evaluation.architectures": ("all",)}
"""The settings that may be paths, and the words that they take otherwise."""
_TOP_KEYS = ("description", "extends", "methods", "seeds", "overrides", "ablation")


@dataclass(frozen=True)
class Experiment:
    name: str
    description: str = ""
    methods: tuple[str, ...] = ("randomnas", "randomnas+ogl")
    seeds: tuple[int, ...] = (0, 1, 2)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """By dotted key."""
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Settings for one method, or for every method that has one part."""
    ablation: Mapping[str, Any] = field(default_factory=dict)
    listed: tuple[str, ...] = ()
    """The methods that the file, and those that it extends, name."""
    folder: Path = Path()
    """That of the file."""
    bundled: str = ""
    """The bundled experiment that this one is, or else the nearest that it extends."""

    def updated(
        self,
        methods: str | Sequence[str] | None = None,
        seeds: str | Iterable[int] | None = None,
        settings: Mapping[str, Any] | None = None,
        folder: Path = Path(),
    ) -> Self:
        """New settings win over old ones and over their overrides. Relative paths start from `folder`."""
        new = _anchored(flatten(settings or {}), folder)
        return replace(
            self,
            methods=self.methods if methods is None else _methods(methods, folder),
            seeds=self.seeds if seeds is None else parse_seeds(seeds),
            settings=layered(self.settings, new),
            overrides={name: _without(values, new) for name, values in self.overrides.items()},
        )


def bundled_names() -> list[str]:
    return sorted(file.stem for file in BUNDLED.glob("*.toml"))


def load_experiment(source: str | Path, _within: tuple[Path, ...] = ()) -> Experiment:
    """A bundled experiment by its name, or a TOML file by its path."""
    if str(source).lower() in bundled_names():
        path = BUNDLED / f"{str(source).lower()}.toml"
    else:
        path = ((_within[-1].parent if _within else Path()) / Path(source).expanduser()).resolve()
    if not path.is_file():
        raise UserError(
            f"'{source}' is neither a bundled experiment nor a file. {suggest(str(source), bundled_names())}"
        )
    if path in _within:
        raise UserError(f"{path} extends itself. Remove one `extends`.")
    document = _lower_keys(read_toml(path))
    if not document:
        raise UserError(f'{path} is empty. An experiment needs at least a line such as: extends = "quick"')

    top = {key: document.pop(key) for key in _TOP_KEYS if key in document}
    for key, value in document.items():
        if not isinstance(value, dict) and "." not in key:
            raise UserError(f"{path} has the unknown key '{key}' outside any section. {suggest(key, _TOP_KEYS)}")
    tables = [top.get("overrides", {}), top.get("ablation", {})]
    if not all(isinstance(table, dict) for table in tables) or not all(isinstance(v, dict) for v in tables[0].values()):
        raise UserError(f'{path}: write overrides as [overrides."METHOD"], and an ablation as [ablation].')
    base = load_experiment(str(top["extends"]), (*_within, path)) if "extends" in top else Experiment("")
    experiment = base.updated(top.get("methods"), top.get("seeds"), document, path.parent)
    overrides = dict(experiment.overrides)
    for name, values in top.get("overrides", {}).items():
        # A bare file name stands for that plug-in wherever it lies.
        pieces = (part.strip() for part in name.split("+"))
        key = "+".join(part if Path(part).name == part else _plug_in(part, path.parent) for part in pieces)
        overrides[key] = layered(overrides.get(key, {}), flatten(values))
    return replace(
        experiment,
        name=path.parent.name if path.stem == "experiment" else path.stem,
        description=str(top.get("description", "")),
        overrides=overrides,
        ablation=top.get("ablation", experiment.ablation),
        listed=(*experiment.listed, *experiment.methods),
        folder=path.parent,
        bundled=path.stem if path.parent == BUNDLED else base.bundled,
    )


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself, so that words need no quotes on a command line."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text.lower() if text.lower() in ('true', 'false') else text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"'{assignment}' sets nothing. Write KEY=VALUE, as in train.epochs=10.")
        settings[key.strip()] = parse_value(text)
    return settings


def parse_seeds(seeds: Any) -> tuple[int, ...]:
    texts = [str(seed).strip() for seed in _items(seeds)]
    if not texts or not all(text.isascii() and text.isdecimal() and len(text) < 19 for text in texts):
        raise UserError(f"{seeds!r} is not a list of seeds. Give whole numbers from 0 up, as in 0,1,2.")
    return tuple(dict.fromkeys(map(int, texts)))


def layered(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    return _without(old, new) | dict(new)


def _without(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """A length given in epochs or in steps replaces an earlier length given either way."""
    lengths = {"train.epochs", "train.steps"}
    replaced = new.keys() | (lengths if lengths & new.keys() else set())
    return {key: value for key, value in old.items() if key not in replaced}


def _lower_keys(document: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in document.items()}
    if len(lowered) < len(document):
        raise UserError(f"Two of the keys {', '.join(document)} differ only in letter case. Keep one of them.")
    return lowered


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def _methods(methods: Any, folder: Path) -> tuple[str, ...]:
    names = ["+".join(_plug_in(part.strip(), folder) for part in str(method).split("+")) for method in _items(methods)]
    if not names:
        raise UserError("No method is named. Give at least one, as in randomnas,randomnas+ogl.")
    return tuple(dict.fromkeys(names))


def _plug_in(part: str, folder: Path) -> str:
    """A file's plug-ins lie relative to the file, wherever the command is typed."""
    return os.path.relpath(folder / Path(part).expanduser()) if ".py:" in part else part


def _space(name: str, folder: Path) -> str:
    place, _, attribute = name.rpartition(":")
    if place.endswith(".py"):
        return f"{(folder / Path(place).expanduser()).resolve()}:{attribute}"
    return name if place else name.lower()


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    if isinstance(space := settings.get("space.name"), str):
        settings["space.name"] = _space(space.strip(), folder)
    for key, words in _PATHS.items():
        if isinstance(value := settings.get(key), str | Path):
            if str(value).lower() in words:
                settings[key] = str(value).lower()
            else:
                path = folder / Path(value).expanduser()
                settings[key] = str(path.resolve() if path.exists() else value)
    return settings
