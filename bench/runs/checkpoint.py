"""A run's state on disk."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from bench.files import atomic_file

_FOLDER_ATTRIBUTE = 0x10


class DamagedCheckpointError(ValueError):
    """Its bytes are not those that were written, so no later attempt could load it."""


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    # Through memory, because torch's own writer reports a full disk as a RuntimeError about stream positions.
    torch.save(state, content := io.BytesIO())
    with atomic_file(path) as file:
        file.write(content.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    # Read first, so that a fault of the disk or the network is never taken for damage.
    content = path.read_bytes()
    try:
        # torch.load does not verify the archive's checksums.
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if wrong := archive.testzip():
                raise zipfile.BadZipFile(f"wrong checksum in {wrong}")
            # No checksum covers this mark, and torch.load leaves a tensor that bears it uninitialised.
            if any(member.external_attr & _FOLDER_ATTRIBUTE for member in archive.infolist()):
                raise zipfile.BadZipFile("a member is marked as a folder")
    except MemoryError:
        raise
    except Exception as error:
        raise DamagedCheckpointError(error) from error
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
