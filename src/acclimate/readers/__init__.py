"""Files and Python objects into arrays, tables and image paths. Nothing here imports torch."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from acclimate.readers import folders, tables
from acclimate.readers.arrays import checked_array, read_arrays
from acclimate.readers.data import Data, ImageFiles, Table, TableOptions
from acclimate.runtime.errors import InputError

__all__ = ["read"]


def read(given: Any, origin: str, options: TableOptions, *, labelled: bool) -> Data:
    """Read a path, or take in an array, a DataFrame, a list of image paths or a list of strings.

    Unless `labelled`, the labels that folders, lists and `.npz` files carry are never looked at. `origin` names an
    object in messages.
    """
    if isinstance(given, str | os.PathLike):
        data = _read_path(Path(given).expanduser(), options, labelled)
    else:
        data = given if isinstance(given, Data) else _take_in(given, origin)
    if isinstance(data.inputs, Table):
        return replace(data, inputs=replace(data.inputs, decimal=options.decimal, date_order=options.date_order))
    return data


def _read_path(path: Path, options: TableOptions, labelled: bool) -> Data:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        return folders.read_folder(path, labelled=labelled)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".npz", ".npy"):
        return read_arrays(path, labelled=labelled)
    if folders.is_image_name(path.name):
        return Data(ImageFiles([str(path)]), ids=[path.name])
    if suffix in (".txt", ".lst", ".list") and folders.is_image_list(path, options.encoding):
        return folders.read_image_list(path, options.encoding, labelled=labelled)
    if suffix in tables.READERS:
        return tables.read_table(path, suffix, options)
    raise InputError(
        f"Cannot tell how to read {path}. Give a folder of images, a list of images (.txt), arrays (.npz, .npy) "
        f"or a table ({', '.join(tables.READERS)})."
    )


def _take_in(given: Any, origin: str) -> Data:
    if isinstance(given, pd.DataFrame):
        return Data(tables.from_frame(given, origin))
    try:
        if isinstance(given, list | tuple) and any(isinstance(item, str | os.PathLike) for item in given):
            array = np.array(given, dtype=object)  # a string array would pad every text to the longest
        else:
            array = given.toarray() if scipy.sparse.issparse(given) else np.asanyarray(given)
        if array.ndim > 1 and array.dtype == object:
            array = array.astype(np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{origin} must hold numbers in rows of one shape. Pass mixed columns as a DataFrame."
        ) from error
    if array.ndim != 1 or array.dtype.kind not in "OUT" or not len(array):
        return Data(checked_array(array, origin))
    names = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in array.tolist()]
    if all(isinstance(name, str) and folders.is_image_name(name) for name in names):
        return Data(folders.locate_images(names, Path(), origin), ids=names)
    return Data(replace(tables.from_frame(pd.DataFrame({"text": names}), origin), bare_text=True))
