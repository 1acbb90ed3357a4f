"""What rows are called: by their method and whatever sets them apart, unless the author names them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from bench.files import digest
from bench.reports.caveats import marked
from bench.reports.rows import PRECISION, Row, brief, spell
from bench.runs import first_release
from bench.runs.settings import SHARED_SECTIONS
from methods.errors import UserError

MOST_KEYS_IN_EVERY_LABEL = 3
_DEVICE_TITLES = {"cpu": "CPU", "cuda": "GPU"}


def mark_rounding(rows: Sequence[Row]) -> list[str]:
    """Mark the rows in another precision, or on another device, than most. Returns what the unmarked ones have.

    Published rows set the standard, so that their labels are the same in every report.
    """
    standard, usual = [row for row in rows if row.published_seeds] or rows, []
    for describe in (_precision, _device):
        if len({describe(row) for row in rows}) > 1:
            most = _majority([describe(row) for row in standard])
            usual += [most] if most else []
            for row in rows:
                row.marks += [describe(row)] if describe(row) != most else []
    return usual


def label_rows(
    rows: Sequence[Row], defaults: Mapping[str, Any] | None = None, varied: Collection[str] = ()
) -> list[str]:
    """Label each row with its method and the settings that set it apart, and return those that go without saying.

    A value goes without saying if it is in `defaults`, or else if most rows have it. A few `varied` keys are in
    every label.
    """
    unsaid = {PRECISION} if any(row.marks for row in rows) else set()
    spelled = [
        {_peer_group(row, key): value for key, value in sorted(row.spelled.items()) if key not in unsaid}
        for row in rows
    ]
    usual = _usual(spelled, defaults or {}, varied if len(varied) <= MOST_KEYS_IN_EVERY_LABEL else ())
    own = _defaults_of_parts(rows)
    if any(row.published_seeds for row in rows):
        # A published method keeps its plain name, whichever variants of it join.
        usual |= {group: own[group] for group in usual.keys() & own.keys()}
    for row, settings in zip(rows, spelled, strict=True):
        shown = [key for (key, preset), value in settings.items() if usual.get((key, preset), value) != value]
        row.unmarked = " ".join([row.method, *(f"{key}={brief(row.settings[key])}" for key in shown)])
    # Rows can differ in nothing but their code, or late digits.
    uses = Counter((row.unmarked, *row.marks) for row in rows)
    twins = {row: digest(row.settings) for row in rows if uses[row.unmarked, *row.marks] > 1}
    versions = Counter((row.unmarked, *row.marks, settings) for row, settings in twins.items())
    for row, settings_digest in twins.items():
        row.has_other_code = versions[row.unmarked, *row.marks, settings_digest] > 1
    for row, settings_digest in twins.items():
        row.unmarked += f" (code {row.code})" if row.has_other_code else f" ({settings_digest[:6]})"
    _name(rows)
    # A label leaves out a changed setting on which all rows agree.
    usual = {
        group: value for each in spelled for group, value in each.items() if own.get(group, value) != value
    } | usual
    return sorted(f"{key}={value}{preset and f' in {preset}'}" for (key, preset), value in usual.items() if value)


def named(rows: Iterable[Row], name: str) -> list[Row]:
    """The row with this label or name, or else those that have it but for their marks, or else those of this method."""
    wanted = name.casefold()
    found = [(row.aliases[wanted], row) for row in rows if wanted in row.aliases]
    closest = min((distance for distance, _ in found), default=0)
    return [row for distance, row in found if distance == closest]


def rename(rows: Sequence[Row], renames: Mapping[str, str]) -> set[str]:
    """Returns the old names that were found. One may be a method, a row, or else a part of methods.

    A row keeps its marks, and its settings where its method has other rows.
    """
    new = {old.casefold(): name for old, name in renames.items()}
    variants = Counter(method for method, _ in {(row.method, row.unmarked) for row in rows})
    short = _short_parts(rows)
    methods = {row.method.casefold() for row in rows} | {_shorten(row.method, short).casefold() for row in rows}
    found: set[str] = set()

    def look_up(*names: str) -> str | None:
        present = [name.casefold() for name in names if name.casefold() in new]
        found.update(present)
        return new[present[0]] if present else None

    for row in rows:
        method, settings = _shorten(row.method, short), _shorten(row.unmarked.removeprefix(row.method), short)
        whole = look_up(row.label, row.name) if row.marks else None
        whole = whole or (look_up(row.unmarked, method + settings) if settings else None)
        if (called := look_up(row.method, method)) and not whole:
            whole = called + settings * (variants[row.method] > 1)
        parts = {part: _shorten(part, short) for part in row.method.split("+")}
        changed = {
            part: look_up(*(name for name in (part, shown) if name.casefold() not in methods))
            for part, shown in parts.items()
        }
        if not whole and any(changed.values()):
            whole = "+".join(changed[part] or shown for part, shown in parts.items()) + settings
        if whole:
            row.label = row.name = marked(whole, row.marks).replace(") (", ", ", bool(row.marks))
            row.aliases = {(called or whole).casefold(): 2, whole.casefold(): 1, row.name.casefold(): 0} | row.aliases
    if repeated := [name for name, count in Counter(row.name for row in rows).items() if count > 1]:
        raise UserError(f"Two rows would both be called '{repeated[0]}'. Give each a name of its own.")
    return {old for old in renames if old.casefold() in found}


def _name(rows: Sequence[Row]) -> None:
    short = _short_parts(rows)
    for row in rows:
        row.label = marked(row.unmarked, row.marks)
        row.name = _shorten(row.label, short)
        row.aliases = {
            name.casefold(): distance
            for distance, text in [(2, row.method), (1, row.unmarked), (0, row.label)]
            for name in (text, _shorten(text, short))
        }


def _short_parts(rows: Sequence[Row]) -> dict[str, str]:
    """A plug-in goes by its class, unless another part has that name too."""
    short = {part: part.rpartition(":")[2] for row in rows for part in row.method.split("+")}
    uses = Counter(name.casefold() for name in short.values())
    return {part: name for part, name in short.items() if name != part and uses[name.casefold()] == 1}


def _shorten(text: str, short: Mapping[str, str]) -> str:
    return re.sub(r"(^|\+|source\.)([^+:]+:\w+)", lambda found: found[1] + short.get(found[2], found[2]), text)


def _usual(
    spelled: Sequence[Mapping[tuple[str, str], str]], defaults: Mapping[str, Any], always: Collection[str]
) -> dict[tuple[str, str], str | None]:
    """For each setting that sets rows apart, the value that goes without saying, if one does."""
    peers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for settings in spelled:
        for group, value in settings.items():
            peers[group].append(value)
    usual: dict[tuple[str, str], str | None] = {}
    for (key, preset), values in peers.items():
        if key in always:
            usual[key, preset] = None
        elif len(set(values)) > 1:
            usual[key, preset] = spell(defaults[key]) if key in defaults and not preset else _majority(values)
    return usual


def _defaults_of_parts(rows: Sequence[Row]) -> dict[tuple[str, str], str]:
    """As far as they are known without loading the parts."""
    found = {}
    for row in rows:
        for key in row.settings:
            (section, _, name), group = key.partition("."), _peer_group(row, key)
            first = first_release.PART_SETTINGS.get(group[1] or section, {})
            if section not in SHARED_SECTIONS and (name in first or key in row.runs[0].defaults):
                found[group] = spell(row.runs[0].defaults.get(key, first.get(name)))
    return found


def _majority(values: Sequence[str]) -> str | None:
    value, count = Counter(values).most_common(1)[0]
    return value if 2 * count > len(values) else None


def _peer_group(row: Row, key: str) -> tuple[str, str]:
    """A preset such as `ogl-guard` names its `ogl` settings already, so they are compared within that preset only."""
    family = key.partition(".")[0] + "-"
    return key, next((part for part in row.method.split("+") if part.startswith(family)), "")


def _precision(row: Row) -> str:
    return spell(row.settings.get(PRECISION))


def _device(row: Row) -> str:
    return _DEVICE_TITLES.get(row.device, row.device)
