"""What an author chooses for a report, on the command line, in Python or in a file."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from bench.files import read_toml
from methods.errors import UserError, suggest

_ITEM = re.compile(r"(?:\[[^]]*\]|\([^)]*\)|[^,])+")
"""A comma within brackets belongs to a label, as in `gdas monitor.lags=[1,10]`."""
_RENAMING = re.compile(r"((?: [^\s=]+\.[^\s=]+=(?=.*=)|[^=])+)=(.*)", re.DOTALL)
"""The old name ends at the first = that is not a setting's, as in `gdas+ogl ogl.rank=32=OGL (k=32)`."""


def _split_names(text: Any) -> Any:
    return [item for item in _ITEM.findall(text) if item.strip()] if isinstance(text, str) else text


def _composed(name: str) -> str:
    """An accent may be a character of its own, as macOS writes it."""
    return unicodedata.normalize("NFC", name)


def _as_file_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):
        raise ValueError("a table's name is that of its file: use letters, digits, '-' and '_'")
    return name


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_composed)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(_split_names)]
FileName = Annotated[str, AfterValidator(_as_file_name)]
Spread = Annotated[Literal["interval", "sd", "none"], BeforeValidator(lambda value: str(value).lower())]


class TableChoices(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    rows: Names | None = None
    columns: Names | None = None
    spread: Spread = "interval"
    bold: bool = True
    caption: Name | None = None


class Choices(TableChoices):
    baseline: Name | None = None
    published: bool = False
    rename: dict[Name, Name] = {}
    tables: dict[FileName, TableChoices] = {}
    """By the name of the file, and of the LaTeX label."""

    @property
    def leading_tables(self) -> dict[str, TableChoices]:
        """Each with the report's choices where it has none of its own."""
        shared = {name: getattr(self, name) for name in TableChoices.model_fields}
        return {
            name: TableChoices(**shared | table.model_dump(exclude_unset=True)) for name, table in self.tables.items()
        }

    @property
    def shown_rows(self) -> list[str] | None:
        """Those of any table, or None for all."""
        chosen = [table.rows for table in self.leading_tables.values()] or [self.rows]
        return list(dict.fromkeys(name for rows in chosen for name in rows or ())) if all(chosen) else None


def read_choices(file: str | Path | None = None, **given: Any) -> Choices:
    """Those that are `given`, and not None, win over the file's."""
    given = _checked({key: value for key, value in given.items() if value is not None}, "")
    if file is None:
        return Choices(**given)
    if not (path := Path(file).expanduser()).is_file():
        raise UserError(f"There is no file of choices at {file}.")
    if not (stored := _checked(read_toml(path), f"{path}: ")):
        raise UserError(f'{path} is empty. Write a choice in it, such as: spread = "sd"')
    tables = {
        name: {key: value for key, value in table.items() if key not in given}
        for name, table in stored.get("tables", {}).items()
    }
    renames = stored.get("rename", {}) | given.get("rename", {})
    return Choices.model_validate(stored | {"tables": tables} | given | {"rename": renames})


def parse_renames(texts: Iterable[str]) -> dict[str, str]:
    renames = {}
    for text in texts:
        if (found := _RENAMING.fullmatch(text)) is None or not found[2].strip():
            raise UserError(f"'{text}' renames nothing. Write OLD=NEW, as in --rename randomnas+ogl=OGL.")
        renames[found[1]] = found[2]
    return renames


def _checked(values: Mapping[str, Any], place: str) -> dict[str, Any]:
    try:
        return Choices.model_validate(values).model_dump(exclude_unset=True)
    except ValidationError as error:
        problem = error.errors()[0]
    *within, last = (str(part) for part in problem["loc"] if part != "[key]")
    key = ".".join([*within, last])
    if problem["type"] == "extra_forbidden":
        known = (TableChoices if within else Choices).model_fields
        raise UserError(f"{place}'{key}' is not a choice. {suggest(last, known)}")
    hint = (
        " Put a name that has a dot in quotes." if within == ["rename"] and isinstance(problem["input"], dict) else ""
    )
    if within == ["rename"] and last in Choices.model_fields:
        hint = f" Move '{last}' above [rename]."
    raise UserError(f"{place}'{key}' cannot be {problem['input']!r}. {problem['msg']}.{hint}")
