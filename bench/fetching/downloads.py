"""Fetching published files into the data folder: once, checksummed, and never half done."""

import gzip
import hashlib
import shutil
import tarfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bench.fetching.folder import data_folder, writing_to_data_folder
from methods.errors import UserError

ARCHIVE_ERRORS = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)
_CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class Published:
    url: str
    sha256: str
    mirrors: tuple[str, ...] = ()
    """Addresses of the same bytes, for a file whose publisher is slow. They are tried first."""

    @property
    def addresses(self) -> tuple[str, ...]:
        return (*self.mirrors, self.url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def path(self) -> Path:
        return data_folder() / self.name


def fetch_all(files: Collection[Published]) -> None:
    """Download those files that the data folder lacks. A failure names all that are still missing."""
    for file in files:
        if not file.path.is_file():
            with _locked(file.name) as folder:
                if not file.path.is_file():  # another process may have fetched it while we waited
                    _download(file, folder / f".{file.name}.download", files)


def read_published(file: Published) -> bytes:
    """The checked content of a small file, which is downloaded on first use."""
    fetch_all([file])
    try:
        content = file.path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {file.path}: {error.strerror}. Check its permissions.") from error
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise UserError(
            f"{file.path} is corrupt: its checksum is not the published file's. "
            f"Delete it to have it fetched again, or replace it with {file.url}"
        )
    return content


def unpack(archive: Path, target: Path, names: Collection[str]) -> None:
    """Put the files called `names` from a .tar.gz into `target`. No path or link of the archive is followed."""
    with _staging(archive.name) as staging:
        missing = {name for name in names if not (target / name).is_file()}
        if not missing:
            return
        remedy = "Delete it, and fetch it again."
        try:
            with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                for member in tar:
                    name = PurePosixPath(member.name).name
                    if name in missing and member.isfile():
                        tar.extract(member.replace(name=name), staging, filter="data")
                while stream.read(_CHUNK_BYTES):  # gzip checks its CRC only at the very end
                    pass
        except ARCHIVE_ERRORS as error:
            raise UserError(f"{archive} is corrupt or incomplete ({error}). {remedy}") from error
        if absent := sorted(name for name in missing if not (staging / name).is_file()):
            raise UserError(f"{archive} is not the published archive: it lacks {', '.join(absent)}. {remedy}")
        target.mkdir(exist_ok=True)
        for name in missing:
            (staging / name).replace(target / name)


@contextmanager
def _locked(name: str) -> Iterator[Path]:
    """The data folder, for work on one file by one process at a time."""
    from filelock import FileLock

    with writing_to_data_folder() as folder, FileLock(folder / f".{name}.lock"):
        yield folder


@contextmanager
def _staging(name: str) -> Iterator[Path]:
    """An empty folder for unpacking one archive."""
    with _locked(name) as folder:
        staging = folder / f".{name}.partial"
        shutil.rmtree(staging, ignore_errors=True)  # left by a process that was killed
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _download(file: Published, partial: Path, wanted: Collection[Published]) -> None:
    # Imported here so that a query with its files at hand does not wait for `requests`.
    from bench.fetching.transfer import TransferError, transfer

    try:
        transfer(file.name, file.addresses, file.sha256, partial)
    except TransferError as error:
        kept = f" to continue after the {partial.stat().st_size:,} bytes that arrived" if partial.exists() else ""
        missing = "".join(
            f"\n  {other.name} from {' or '.join(other.addresses)}" for other in wanted if not other.path.is_file()
        )
        raise UserError(
            f"Could not download {file.name}: {error}. Try again{kept}, or fetch by hand and put in {data_folder()} "
            f"(OGLBENCH_DATA names another folder):{missing}"
        ) from error
    partial.replace(file.path)
