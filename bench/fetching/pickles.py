"""Reading the data sets' pickles without running what they might contain."""

import codecs
import pickle
import warnings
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
