"""Files and Python objects into arrays, tables and encoded media. Nothing here imports torch."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from acclimate.readers import folders, tables
from acclimate.readers.arrays import read_arrays
from acclimate.readers.data import Data, MediaFiles, Table, TableOptions
from acclimate.readers.media import media_kind
from acclimate.readers.objects import take_in
from acclimate.runtime.errors import InputError

__all__ = ["read"]


def read(given: Any, origin: str, options: TableOptions, *, labelled: bool) -> Data:
    """Read a path, or take in an array, a table, a data set, or a list of paths or strings.

    Unless `labelled`, the labels that folders, lists and `.npz` files carry are never looked at. `origin` names an
    object in messages.
    """
    if isinstance(given, str | os.PathLike):
        data = _read_path(given, options, labelled)
    else:
        data = given if isinstance(given, Data) else take_in(given, origin, labelled=labelled)
    if isinstance(data.inputs, Table):
        return replace(data, inputs=replace(data.inputs, decimal=options.decimal, date_order=options.date_order))
    return data


def _read_path(given: str | os.PathLike[str], options: TableOptions, labelled: bool) -> Data:
    path = Path(given).expanduser()
    if not os.fspath(given) or not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long sentence)
        remedy = " If it is one row of text, put it in a list." * (isinstance(given, str) and not path.suffix)
        raise InputError(f"{str(given)[:200]} does not exist.{remedy}")
    if path.is_dir():
        return folders.read_folder(path, options, labelled=labelled)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".npz", ".npy"):
        return read_arrays(path, labelled=labelled)
    if kind := media_kind(path.name):
        return Data(MediaFiles([str(path)], kind), ids=[path.name])
    if suffix in (".txt", ".lst", ".list") and (listing := folders.read_list(path, options, labelled=labelled)):
        return listing
    if suffix in tables.READERS:
        return tables.read_table(path, suffix, options)
    raise InputError(
        f"Cannot tell how to read {path}. Give a folder of images or sounds, a list of them (.txt), arrays "
        f"(.npz, .npy) or a table ({', '.join(tables.READERS)})."
    )
