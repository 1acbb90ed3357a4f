"""A run's settings, and the one meaning of "the same settings"."""

import re
from collections.abc import Mapping
from typing import Any

from methods.errors import UserError

Sections = dict[str, dict[str, Any]]
"""Every setting that a run reads, by section and name."""
SPACE = "space"
"""Its section, and its key among a run's `sources`."""
SHARED_SECTIONS = ("data", SPACE, "network", "train", "gpu", "evaluation", "monitor", "forget", "truth")
"""The harness's own. Any other section belongs to a part of the method."""
PLACES = ("data.name", "data.table")


def flatten(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys in lower case."""
    flat: dict[str, Any] = {}
    for key, value in document.items():
        name = f"{prefix}{key.lower()}"
        entries = flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
        if repeated := sorted(flat.keys() & entries.keys()):
            raise UserError(f"'{repeated[0]}' is set twice. Keep one of the two.")
        flat |= entries
    return flat


def comparable(config: Sections, defaults: Mapping[str, Any]) -> Sections:
    """Equal for two runs with the same settings.

    Digests stand for the paths of the images, the table and a space. A setting that has its value in `defaults` is
    left out, so that a run equals one from before the setting existed.
    """

    def counts(key: str, value: Any) -> bool:
        return key not in PLACES and (key, value) not in defaults.items()

    kept = {
        section: {name: value for name, value in values.items() if counts(f"{section}.{name}", value)}
        for section, values in config.items()
    }
    if "name" in kept.get(SPACE, {}):
        kept[SPACE]["name"] = re.split(r"[/\\]", kept[SPACE]["name"])[-1]
    # A part has its section even if it has no settings, but a shared section may be younger than the run.
    return {section: values for section, values in kept.items() if values or section not in SHARED_SECTIONS}
