"""From the settings that were given to those that a run reads, with messages for those that are wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from bench.jobs.settings import SECTIONS
from bench.runs import first_release
from bench.runs.settings import Sections
from methods.errors import UserError, suggest
from methods.registry import LoadedPart
from methods.settings import Settings


def require_known(
    keys: Mapping[str, Any],
    sections: Mapping[str, type[Settings]],
    remedy: str = "`oglbench list` shows every setting.",
) -> None:
    known = [f"{section}.{name}" for section, model in sections.items() for name in model.model_fields]
    for key in keys:
        if key not in known:
            same_name = [each for each in known if each.endswith(f".{key.rpartition('.')[2]}")]
            hint = suggest(key, known)
            if not hint.startswith("Did"):
                hint = f"Did you mean '{same_name[0]}'?" if same_name else remedy
            raise UserError(f"There is no setting '{key}'. {hint}")


def resolve_section(section: str, model: type[Settings], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Every value of one section, defaults included, as JSON values."""
    prefix = f"{section}."
    given = {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
    try:
        return model(**given).model_dump(mode="json")
    except ValidationError as error:
        problems = error.errors()
        place = problems[0]["loc"][:1]
        causes = [each["msg"].removeprefix("Value error, ") for each in problems if each["loc"][:1] == place]
        if not place:
            raise UserError(f"The settings '{section}.*' are not valid: {causes[0]}.") from None
        name = str(place[0])
        raise UserError(
            f"{section}.{name} = {given.get(name)!r} is not valid: {'; or '.join(dict.fromkeys(causes))}. "
            f"It sets: {model.model_fields[name].description}."
        ) from None


def later_defaults(config: Sections, parts: Sequence[LoadedPart]) -> dict[str, Any]:
    """The defaults of the built-in settings that were added after the first release, and that stored runs may lack."""
    models = {
        name: (SECTIONS[name], first_release.SHARED_SETTINGS.get(name, {})) for name in config if name in SECTIONS
    }
    for part in parts:
        if not part.source:
            models[part.section] = part.part.Settings, first_release.PART_SETTINGS.get(part.name, {})
    return {
        f"{section}.{name}": default
        for section, (model, first) in models.items()
        for name, default in model().model_dump(mode="json").items()
        if name not in first
    }
