"""Reading the data sets' pickles without running what they might contain."""

import codecs
import pickle
import warnings
import zipfile
from collections import OrderedDict
from typing import IO, Any

import numpy as np
from numpy._core import multiarray, numeric

ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": codecs.encode,
    "builtins.set": set,
    "__builtin__.set": set,
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
} | {
    f"numpy.{core}.{module.__name__.rpartition('.')[2]}.{name}": getattr(module, name)
    for core in ("core", "_core")
    for module, name in ((multiarray, "scalar"), (multiarray, "_reconstruct"), (numeric, "_frombuffer"))
}
"""Containers and NumPy values, under the names that old and new versions write."""
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is loaded")
        return ALLOWED[f"{module}.{name}"]


def load_plain_data(file: IO[bytes]) -> Any:
    """Unpickle containers, numbers and arrays. Anything else, and any damage, raises `ValueError`."""
    try:
        # CIFAR was pickled by Python 2, with a dtype call about which today's NumPy warns.
        with warnings.catch_warnings(action="ignore", category=np.exceptions.VisibleDeprecationWarning):
            return _DataUnpickler(file, encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ValueError(str(error) or type(error).__name__) from error


def load_saved_by_torch(file: IO[bytes]) -> Any:
    """Plain data from `torch.save`. `torch.load` reads the format of before PyTorch 1.6 only without restrictions."""
    is_archive = file.read(2) == b"PK"
    file.seek(0)
    if is_archive:
        with (
            zipfile.ZipFile(file) as archive,
            archive.open(f"{archive.namelist()[0].partition('/')[0]}/data.pkl") as inner,
        ):
            return load_plain_data(inner)
    if load_plain_data(file) != _TORCH_MAGIC:
        raise ValueError("it is no PyTorch file")
    _version, _platform, document = (load_plain_data(file) for _ in range(3))
    return document
