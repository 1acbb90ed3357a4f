"""What ogl-bench 0.1 computed, which its runs do not record. These values never change."""

import json
from pathlib import Path

from bench.runs.settings import Sections

_KNOWN = json.loads(Path(__file__).with_suffix(".json").read_bytes())

IMPLIED = {"train.crop": True}
"""The setting that some of its records lack, and the value that it then has."""
SHARED_SETTINGS: Sections = _KNOWN["shared_settings"]
"""The defaults, by section."""
PART_SETTINGS: Sections = _KNOWN["part_settings"]
"""The defaults, by the name of the part."""
FINGERPRINTS: dict[str, dict[str, str]] = _KNOWN["fingerprints"]
"""Of each part at those defaults, by the kind of run."""
