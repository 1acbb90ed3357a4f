"""BibTeX for the methods and the data of some rows.

An entry of `citations.bib` is found by the first author and year in a part's `paper`, with which its key begins.
Its `keywords` name the data sets, spaces and tables that it describes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bench.reports.rows import Row

_PAPER = re.compile(r"([A-Z][\w-]*)(?: et al\.| and [\w-]+)? (\d{4})")
_KEYWORDS = re.compile(r" *keywords = \{(.*)\},\n")


def bibliography(rows: Sequence[Row]) -> str:
    """Each entry follows a comment that says what it is for. What has no entry is listed at the end."""
    entries = read_entries()
    uses: dict[str, list[str]] = defaultdict(list)
    uncited = []
    for name, keys in dict(_subjects(rows, entries)).items():
        uncited += [] if keys else [name]
        for key in keys:
            uses[key].append(name)
    blocks = [f"{_comment('For', names)}\n{_KEYWORDS.sub('', entries[key])}" for key, names in uses.items()]
    return "\n\n".join([*blocks, *[_comment("No entry for", uncited)] * bool(uncited)]) + "\n"


def read_entries() -> dict[str, str]:
    text = Path(__file__).with_suffix(".bib").read_text(encoding="utf-8")
    return {found[1]: found[0] for found in re.finditer(r"^@\w+\{(\w+),$.*?^\}$", text, re.MULTILINE | re.DOTALL)}


def keys_of_part(name: str, entries: Mapping[str, str]) -> list[str]:
    """Empty for a plug-in, whose code a report never runs."""
    # Imported here, since it loads torch.
    from methods.registry import BUILT_IN, load_part

    keys = []
    for author, year in _PAPER.findall(load_part(name).part.paper if name in BUILT_IN else ""):
        alike = [key for key in entries if key.startswith(f"{author.lower()}{year}")]
        # Two papers of one author and year are told apart by the part's name.
        keys += alike if len(alike) == 1 else [key for key in alike if key.endswith(name)]
    return keys


def _subjects(rows: Sequence[Row], entries: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    for part in dict.fromkeys(part for row in rows for part in row.method.split("+")):
        yield part, keys_of_part(part, entries)
    keywords = {key: found[1].split(", ") for key, entry in entries.items() if (found := _KEYWORDS.search(entry))}
    for run in (row.runs[0] for row in rows):
        for subject in (f"data {run.data.name}", f"space {run.space_name}", f"table {run.space_name}"):
            keys = [key for key, words in keywords.items() if subject in words]
            # Most tables come with the paper of their space.
            if not subject.startswith("table") or (keys and run.table):
                yield subject, keys


def _comment(opening: str, names: Sequence[str]) -> str:
    # BibTeX has no comments: an @ anywhere would begin an entry.
    return " ".join(f"% {opening} {', '.join(names)}.".replace("@", "(at)").split())
