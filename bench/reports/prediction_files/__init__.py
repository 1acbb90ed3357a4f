"""Reading anyone's predictions: each form becomes a `Sheet`, whose rows are then checked in one way."""

import csv
import gzip
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.reports.prediction_files.arrays import array_sheet, frame_sheet, numpy_file_sheet
from bench.reports.prediction_files.delimited import delimited_sheet
from bench.reports.prediction_files.documents import document_sheet, json_lines_sheet, parse_json
from bench.reports.prediction_files.rows import read_rows
from bench.reports.prediction_files.sheet import Reading, Sheet
from bench.spaces.space import Architecture
from methods.errors import UserError

__all__ = ["Reading", "read_predictions"]

_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth")


def read_predictions(source: Any, reading: Reading | None = None) -> dict[Architecture, float]:
    """The score of each architecture in a file, or in a DataFrame, Series, array, list or dictionary."""
    reading = reading or Reading()
    reading.space.check_encoding(reading.encoding)
    is_file = isinstance(source, str | os.PathLike)
    name = str(source) if is_file else f"The {type(source).__name__}"
    try:
        return read_rows(_file_sheet(Path(source), reading) if is_file else _object_sheet(source, reading), reading)
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror or error}. Name a file of predictions.") from error
    except UnicodeDecodeError as error:
        raise UserError(
            f"{name} is not UTF-8 text. Save it as CSV or JSON in UTF-8, or as .parquet, .npy or .npz."
        ) from error
    except (ValueError, csv.Error, EOFError, zlib.error) as error:
        raise UserError(f"{name} cannot be scored: {error}") from error


def _file_sheet(path: Path, reading: Reading) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _PICKLES:
        raise ValueError("it is a pickle, and opening one can run any code. Save the scores as CSV, JSON or .npy.")
    if suffix in (".parquet", ".pq"):
        return frame_sheet(pd.read_parquet(path))
    if suffix in (".npy", ".npz"):
        return numpy_file_sheet(path, reading.space)
    opener, suffix = (gzip.open, Path(path.stem).suffix.lower()) if suffix == ".gz" else (open, suffix)
    with opener(path, "rt", encoding="utf-8-sig") as file:
        text = file.read()
    if suffix in (".jsonl", ".ndjson"):
        return json_lines_sheet(text)
    return document_sheet(parse_json(text), reading) if suffix == ".json" else delimited_sheet(text, reading)


def _object_sheet(source: Any, reading: Reading) -> Sheet:
    if isinstance(source, pd.Series):
        return frame_sheet(source.to_frame(reading.score_names[0]))
    if isinstance(source, pd.DataFrame):
        return frame_sheet(source)
    return (
        array_sheet(np.asarray(source), reading.space)
        if hasattr(source, "__array__")
        else document_sheet(source, reading)
    )
