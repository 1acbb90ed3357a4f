"""`methods` and `ogl` are installed beside `bench`, under names that a user's own files may have too."""

from importlib.machinery import PathFinder
from importlib.util import find_spec

_KNOWN_BY = {"methods": ("contract", "errors"), "ogl": ("optimizer", "projection")}


def refuse_impostors() -> None:
    """Raise `ImportError` if something else would be imported in their place. Nothing of it is run."""
    for package, modules in _KNOWN_BY.items():
        if (found := find_spec(package)) is None:
            continue
        folders = list(found.submodule_search_locations or ())
        if not all(PathFinder.find_spec(f"{package}.{module}", folders) for module in modules):
            place = folders[0] if folders else found.origin
            raise ImportError(
                f"{place} hides ogl-bench's own package '{package}', because Python finds it first. "
                f"Rename it, for example to my_{package}{'' if folders else '.py'}, and change your imports of it.",
                name=package,
            )
