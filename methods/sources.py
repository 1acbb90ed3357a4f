"""The files that a plug-in is made of, and a digest of what they say."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from methods.contract import Declared

_HARNESS = ("bench", "methods", "ogl")


def own_files(entry: ModuleType, part: type) -> dict[str, Path]:
    """By module name: the plug-in's file, its base classes', and the user's files that they import, at any depth.

    An installed library is left out, unless the plug-in is part of it.
    """
    files = {name: file for name in (entry.__name__, *_class_modules(part)) if (file := _locate(name)[0])}
    packages = {name.partition(".")[0] for name in files}
    waiting = [*_loaded_by(entry), *(each for name, file in files.items() for each in _imports(name, file))]
    seen = set(files)
    while waiting:
        name, file = waiting.pop()
        top = name.partition(".")[0]
        if name in seen or top in _HARNESS or top in sys.stdlib_module_names:
            continue
        seen.add(name)
        if (file := file or _locate(name)[0]) and (top in packages or not _is_installed(name, file)):
            files[name] = file
            waiting += _imports(name, file)
    return files


def source_digest(files: dict[str, Path]) -> str:
    """Comments, docstrings, layout and the files' places do not count."""
    meanings = sorted(_parsed(file.read_bytes())[0] for file in set(files.values()))
    return hashlib.sha256(b"".join(meanings)).hexdigest()[:16]


def first_digest(files: dict[str, Path], part: type) -> str | None:
    """The digest in the first release's records, which covers the classes' files alone. None if there are others."""
    covered = [files[name] for name in _class_modules(part) if name in files]
    if any(file.stat().st_size for file in set(files.values()) - set(covered)):
        return None
    return hashlib.sha256(b"".join(file.read_bytes() for file in covered)).hexdigest()[:16]


def _class_modules(part: type) -> list[str]:
    modules = [base.__module__ for base in part.__mro__ if issubclass(base, Declared)]
    return [name for name in modules if name.partition(".")[0] not in _HARNESS]


def _loaded_by(entry: ModuleType) -> Iterator[tuple[str, Path | None]]:
    """Finds what was loaded without an import statement."""
    for value in vars(entry).values():
        if isinstance(value, type | FunctionType):
            yield value.__module__ or "builtins", None
        # Which of its modules a package holds depends on what else was imported.
        elif isinstance(value, ModuleType) and not value.__name__.startswith(f"{entry.__name__}."):
            yield value.__name__, _file(vars(value).get("__file__"))


def _imports(name: str, file: Path) -> Iterator[tuple[str, None]]:
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    for target in _parsed(file.read_bytes())[1]:
        if package or not target.startswith("."):
            try:
                pieces = importlib.util.resolve_name(target, package).split(".")
            except ImportError:
                continue
            yield from ((".".join(pieces[:end]), None) for end in range(1, len(pieces) + 1))


def _locate(name: str) -> tuple[Path | None, list[str]]:
    """A module's file, and the folders of its own modules. Nothing is imported."""
    if (module := sys.modules.get(name)) is not None:
        known = getattr(module, "__dict__", {})
        return _file(known.get("__file__")), list(known.get("__path__", ()))
    parent, _, last = name.rpartition(".")
    spec = PathFinder.find_spec(last, _locate(parent)[1]) if parent else importlib.util.find_spec(name)
    return (_file(spec.origin), list(spec.submodule_search_locations or ())) if spec else (None, [])


def _file(text: Any) -> Path | None:
    return Path(text).resolve() if isinstance(text, str) and Path(text).is_file() else None


def _is_installed(name: str, file: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(file.parts):
        return True
    root = file.parents[min(name.count(".") + (file.stem == "__init__"), len(file.parents) - 1)]
    return any(root.glob("*.dist-info/RECORD"))


@lru_cache(1024)
def _parsed(content: bytes) -> tuple[bytes, list[str]]:
    """A digest of the code, and the modules that it may import, also inside functions."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):
        return hashlib.sha256(content).digest(), []  # as for a compiled module
    imported = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                imported += [alias.name for alias in node.names]
            case ast.ImportFrom():
                start = "." * node.level + (f"{node.module}." if node.module else "")
                imported += [start + alias.name for alias in node.names]
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(target)), *_],
            ) if target:
                imported.append(target)
    return hashlib.sha256(repr(_bare(tree)).encode()).digest(), imported


def _bare(node: Any) -> Any:
    """The tree without docstrings, and without the empty fields in which versions of Python differ."""
    if isinstance(node, list):
        return [_bare(each) for each in node if not (isinstance(each, ast.Expr) and type(each.value) is ast.Constant)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _bare(value)) for name, value in ast.iter_fields(node))
    return type(node).__name__, [(name, value) for name, value in fields if value is not None and value != []]
