"""A run's state on disk."""

import io
import logging
import zipfile
from pathlib import Path
from typing import Any

import torch

from bench.files import atomic_file

_FOLDER_ATTRIBUTE = 0x10


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    # Through memory, because torch's own writer reports a full disk as a RuntimeError about stream positions.
    torch.save(state, content := io.BytesIO())
    with atomic_file(path) as file:
        file.write(content.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """None if there is none or it is damaged. A run that starts again from its first step ends with the same bits."""
    if not path.exists():
        return None
    try:
        # torch.load does not verify the archive's checksums.
        with zipfile.ZipFile(path) as archive:
            if wrong := archive.testzip():
                raise zipfile.BadZipFile(f"wrong checksum in {wrong}")
            # No checksum covers this mark, and torch.load leaves a tensor that bears it uninitialised.
            if any(member.external_attr & _FOLDER_ATTRIBUTE for member in archive.infolist()):
                raise zipfile.BadZipFile("a member is marked as a folder")
        return torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001 - a damaged byte can trip the readers in any way
        logging.getLogger(__name__).warning("%s is damaged (%s), so the run starts again.", path, error)
        return None
