"""Where the runs of an output folder are mirrored, and what is known to be there already."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from filelock import FileLock

from bench.files import digest
from bench.tracking.entries import Entry
from methods.errors import UserError

URI_VARIABLE = "MLFLOW_TRACKING_URI"
DATABASE, ARTIFACTS, NOTES = "mlflow.db", "mlartifacts", ".mlflow"
_SQL = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://")
_STORE = re.compile(r"(?!file:)[\w+.-]+://|databricks|arn:")


@dataclass(frozen=True)
class Destination:
    out: Path
    uri: str | None = field(default=None, repr=False)
    """None for the database in `out`. It may hold a password, so messages use `shown` and `without_secrets`."""

    @classmethod
    def of(cls, out: Path) -> Self:
        uri = os.environ.get(URI_VARIABLE, "").strip() or None
        if uri is not None and not _STORE.match(uri):
            raise UserError(
                f"{URI_VARIABLE} names neither a server nor a database. Write it as http://HOST:PORT or "
                f"sqlite:///FILE, or unset it to use {out / DATABASE}."
            )
        return cls(out.resolve(), uri)

    @property
    def database(self) -> Path | None:
        """The SQLite file, if it is one."""
        if self.uri is None:
            return self.out / DATABASE
        match = re.match(r"sqlite(?:\+\w+)?:///([^?]+)", self.uri)
        return Path(unquote(match[1])).resolve() if match else None

    @property
    def artifacts(self) -> Path | None:
        """None for a server, which chooses for itself. A bare database would use the working directory."""
        return self._home / ARTIFACTS if self.uri is None or _SQL.match(self.uri) else None

    @property
    def shown(self) -> str:
        return str(self.database or re.sub(r"(?<=://).*@", "", self.uri or "").partition("?")[0])

    def without_secrets(self, text: str) -> str:
        """Piece by piece, because libraries quote back parts of an address that they cannot parse."""
        login, _, place = (self.uri or "").partition("://")[2].rpartition("@")
        values = re.findall(r"=([^&]+)", place.partition("?")[2])
        pieces = {piece for part in (login, *values) for piece in re.split(r"[:/@?#]", f"{part}:{unquote(part)}")}
        for piece in sorted(filter(None, pieces), key=len, reverse=True):
            # A short one would otherwise be found inside ordinary words.
            pattern = re.escape(piece) if len(piece) > 3 else rf"(?<![a-z]){re.escape(piece)}(?![a-z])"
            text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
        return text

    def lock(self) -> FileLock:
        """Held for every write, so SQLite has one writer and no two commands create the same run."""
        self._notes.mkdir(parents=True, exist_ok=True)
        return FileLock(self._notes / "lock")

    def holds(self, entry: Entry) -> bool:
        """By the receipts alone, which spares a rerun the seconds that MLflow takes to load."""
        if self.database is not None and not self.database.exists():
            return False
        try:
            return all(self._receipt(each).read_text() == each.stamp for each in entry.lineage)
        except (OSError, ValueError):
            return False

    def knows(self, entry: Entry) -> bool:
        """Whether it was ever mirrored here, by the receipts."""
        return self._receipt(entry).exists()

    def note(self, entry: Entry) -> None:
        # A receipt that is lost or torn only costs a second look.
        for each in entry.lineage:
            with suppress(OSError):
                self._receipts.mkdir(exist_ok=True)
                self._receipt(each).write_text(each.stamp)

    def drop_receipts(self) -> None:
        shutil.rmtree(self._receipts, ignore_errors=True)

    @property
    def _home(self) -> Path:
        return self.database.parent if self.database else self.out

    @property
    def _notes(self) -> Path:
        return self._home / NOTES

    @property
    def _receipts(self) -> Path:
        return self._notes / digest(self.shown)

    def _receipt(self, entry: Entry) -> Path:
        return self._receipts / digest([entry.experiment, entry.key])
