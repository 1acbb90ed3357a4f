"""Predictions in NumPy arrays and DataFrames."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from bench.reports.prediction_files.sheet import SCORE, Column, Sheet
from bench.spaces.space import Space


def numpy_file_sheet(path: Path, space: Space) -> Sheet:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = [loaded] if isinstance(loaded, np.ndarray) else {name: loaded[name] for name in loaded.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            "it is damaged, or holds Python objects, which are pickled and so could run any code. "
            "Save plain numbers or text with numpy.save, as in array.astype(float) or array.astype(str)."
        ) from error
    if isinstance(arrays, list):
        return array_sheet(arrays[0], space)
    if list(arrays) == ["arr_0"]:
        return array_sheet(arrays["arr_0"], space)
    return Sheet([_column(name, array) for name, array in arrays.items() if np.ndim(array)])


def array_sheet(array: np.ndarray, space: Space) -> Sheet:
    """A bare array is the scores. The columns of a matrix are named 0, 1 and so on."""
    array = array.squeeze()
    if array.dtype.names:
        return Sheet([_column(name, array[name]) for name in array.dtype.names])
    if array.ndim <= 1 or array.shape == space.choices:
        return Sheet([_column(SCORE, array.ravel())])
    if array.ndim > 2:
        raise ValueError(f"it has the shape {array.shape}. Save one score, or one row, for each architecture.")
    return Sheet([_column(str(number), values) for number, values in enumerate(array.T)])


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    keys = None if frame.index.equals(pd.RangeIndex(len(frame))) else frame.index.tolist()
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return Sheet([(str(name), values.tolist()) for name, values in frame.items()], keys)


def _column(name: str, array: np.ndarray) -> Column:
    values = array.astype(str) if array.dtype.kind == "S" else array
    return name, np.atleast_1d(values.squeeze()).tolist()
