"""Lets records of several releases and machines share a table."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bench.files import digest
from bench.runs.record import Record
from bench.runs.settings import PLACES, SHARED_SECTIONS


def aligned[Stored: Record](records: Sequence[Stored]) -> list[Stored]:
    """Each gets the defaults of the settings that it lacks, and equal images and tables get one place.

    A record of the first release also gets the code of the later records that computed the same, if they agree on it.
    """
    defaults = {key: value for record in records for key, value in record.defaults.items()}
    places = {_inputs(record): record.config.get("data", {}) for record in records}
    codes: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for record in records:
        if record.fingerprints and record.first_sources is not None:
            for key, code in zip(_keys(record, record.first_sources), _codes(record), strict=True):
                if code not in codes[key]:
                    codes[key].append(code)

    def filled(record: Stored) -> Stored:
        sections = {*record.config, *SHARED_SECTIONS}
        lacking = {key: value for key, value in defaults.items() if key.partition(".")[0] in sections}
        data = record.config.get("data", {})
        data = data | {name: place for name, place in places[_inputs(record)].items() if f"data.{name}" in PLACES}
        update = {"defaults": lacking | record.defaults, "config": record.config | {"data": data}}
        if not record.fingerprints:
            for key in _keys(record, record.sources):
                if len(codes[key]) == 1:
                    update |= codes[key][0]
        return record.model_copy(update=update)

    return list(map(filled, records))


def _inputs(record: Record) -> tuple[str, str | None]:
    return record.data.digest, record.table.digest if record.table else None


def _keys(record: Record, first_sources: dict[str, str]) -> tuple[str, str]:
    """What the first release knew of the sampler, and of the whole method."""
    settings = record.comparable_settings
    add_ons = [section for section in record.config if section not in SHARED_SECTIONS][1:]
    bare = {section: values for section, values in settings.items() if section not in add_ons}
    return (
        digest([record.kind, record.method.partition("+")[0], bare]),
        digest([record.kind, record.method, settings, first_sources]),
    )


def _codes(record: Record) -> tuple[dict[str, Any], dict[str, Any]]:
    return (
        {"fingerprints": {"sampler": record.fingerprints.get("sampler")}},
        {"fingerprints": record.fingerprints, "sources": record.sources},
    )
