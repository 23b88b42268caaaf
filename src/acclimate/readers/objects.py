"""Python objects as inputs: arrays, tables of any library, lists, and PyTorch and Hugging Face data sets."""

import io
import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from PIL import Image

from acclimate.readers import typed
from acclimate.readers.arrays import checked_array
from acclimate.readers.data import Data, LazyArray, MediaFiles
from acclimate.readers.media import are_paths, locate, media_kind
from acclimate.runtime.errors import InputError, listed


def take_in(given: Any, origin: str, *, labelled: bool) -> Data:
    if _is_a(given, "datasets", "Dataset"):
        return Data(typed.from_arrow(_hugging_face_table(given), origin))
    if _is_a(given, "torch.utils.data", "Dataset"):
        return _from_dataset(given, origin, labelled)
    if isinstance(given, pd.DataFrame):
        return Data(typed.from_frame(given, origin))
    if hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns"):
        return Data(typed.from_arrow(pa.table(given), origin))
    if scipy.sparse.issparse(given):
        matrix = scipy.sparse.csr_array(given)
        return Data(checked_array(LazyArray(matrix.shape, matrix.dtype, lambda rows: matrix[rows].toarray()), origin))
    if isinstance(given, np.ma.MaskedArray) and given.dtype.kind in "biuf" and np.ma.is_masked(given):
        given = np.where(given.mask, np.nan, given.data)
    if isinstance(given, list | tuple) and given and isinstance(given[0], Image.Image):
        return Data(_encoded_images(len(given), given.__getitem__, origin))
    if isinstance(given, list | tuple) and any(isinstance(item, str | os.PathLike) for item in given):
        return _from_strings(list(given), origin)
    try:
        array = np.asarray(given)
        if array.ndim == 1 and array.dtype == object and len(array) and isinstance(array[0], np.ndarray | list):
            array = np.stack(array.tolist())
        if array.ndim > 1 and array.dtype == object:
            array = np.where(pd.isna(array), np.nan, array).astype(np.float64)
    except ValueError as error:
        if np.ndim(np.asarray(given, dtype=object)) != 2:
            raise InputError(f"{origin} must hold numbers in rows of one shape.") from error
        array = np.asarray(given, dtype=object)
    if array.ndim == 2 and array.dtype.kind in "OUT":
        return Data(replace(typed.from_frame(pd.DataFrame(array), origin), positional=True))
    if array.ndim == 1 and array.dtype.kind in "OUT" and len(array):
        return _from_strings(array.tolist(), origin)
    return Data(checked_array(array, origin))


def _is_a(given: Any, module: str, name: str) -> bool:
    """Without importing the library, which the caller has done if the object is one of its own."""
    return isinstance(given, getattr(sys.modules.get(module), name, ()))


def _from_strings(items: list[Any], origin: str) -> Data:
    names = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
    written = [name for name in names if isinstance(name, str)]
    if len(written) == len(names) and all(map(media_kind, written)):
        return Data(locate(written, None, origin), ids=written)
    if any(isinstance(item, os.PathLike) for item in items) or are_paths(written):
        unread = [name for name in written if not media_kind(name)]
        raise InputError(f"{origin} lists files that are not images or sounds: {listed(unread, 3)}. Convert them.")
    return Data(replace(typed.from_frame(pd.DataFrame({"text": names}, dtype=object), origin), bare_text=True))


def _hugging_face_table(split: Any) -> pa.Table:
    """It stays mapped from the split's files. Class numbers take their names, and -1 means no label."""
    table = split.with_format("arrow")[:]
    for position, name in enumerate(table.column_names):
        if names := getattr(split.features[name], "names", None):
            codes = table[name].fill_null(-1).to_numpy()
            table = table.set_column(position, name, pa.array(names).take(pa.array(codes, mask=codes < 0)))
    return table


def _from_dataset(dataset: Any, origin: str, labelled: bool) -> Data:
    """Items are inputs, or tuples that start with an input and its label. Inputs are fetched as they are needed."""
    if not hasattr(dataset, "__len__") or not len(dataset):
        raise InputError(f"{origin} must be a Dataset that has a length and at least one item.")
    count, paired = len(dataset), isinstance(dataset[0], tuple | list)

    def item(row: int) -> Any:
        return dataset[int(row)][0] if paired else dataset[int(row)]

    labels = None
    if labelled and paired and len(dataset[0]) > 1:
        known = getattr(dataset, "targets", None)  # torchvision's data sets list them, which spares decoding each item
        as_listed = known is not None and len(known) == count and not getattr(dataset, "target_transform", None)
        labels = np.asarray(known if as_listed else [np.asarray(dataset[row][1]) for row in range(count)])
    first = item(0)
    if isinstance(first, Image.Image):
        return Data(_encoded_images(count, item, origin), labels)
    if isinstance(first, str | os.PathLike):
        return replace(_from_strings([item(row) for row in range(count)], origin), labels=labels)
    if not hasattr(first, "shape"):
        raise InputError(f"Each item of {origin} must be an image, a tensor or a text, alone or before its label.")

    def fetch(rows: np.ndarray) -> np.ndarray:
        items = [np.asarray(item(row)) for row in rows]
        if any(each.shape != first.shape for each in items):
            raise InputError(f"The items of {origin} differ in shape. Resize them, or give images as PIL images.")
        return np.stack(items)

    return Data(checked_array(LazyArray((count, *first.shape), np.asarray(first).dtype, fetch), origin), labels)


def _encoded_images(count: int, image_at: Any, origin: str) -> MediaFiles:
    def fetch(row: int) -> bytes:
        buffer = io.BytesIO()
        image_at(row).save(buffer, "TIFF")  # it holds every mode, and is quick to write
        return buffer.getvalue()

    return MediaFiles([f"{origin}, image {row}" for row in range(count)], "images", fetch)
