"""Arrays: `.npz` and `.npy` files, and checks on their shape."""

import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.readers.data import Data
from acclimate.runtime.errors import MAX_COLUMNS, InputError, first_line

MAP_ABOVE_BYTES = 256 * 2**20


def read_arrays(path: Path, *, labelled: bool) -> Data:
    try:
        if path.suffix.lower() == ".npy":
            return Data(checked_array(np.load(path, mmap_mode="r"), str(path)))
        with zipfile.ZipFile(path) as archive:
            members = {Path(member.filename).stem.lower(): member for member in archive.infolist()}
            if "x" not in members:
                raise InputError(f"{path} has no array named X. Save it with numpy.savez(path, X=..., y=...).")
            inputs = _read_member(path, archive, members["x"])
            labels = _read_member(path, archive, members["y"]) if labelled and "y" in members else None
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).lower():
            raise InputError(f"{path} holds Python objects. Save numbers or strings: y.astype(str).") from error
        raise InputError(f"{path} is not a readable NumPy file: {first_line(error)}") from error
    return Data(checked_array(inputs, str(path)), labels)


def _read_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    if member.compress_type != zipfile.ZIP_STORED or member.file_size < MAP_ABOVE_BYTES:
        with archive.open(member) as stream:
            return np.lib.format.read_array(stream)
    # NumPy maps .npy files only, but an uncompressed member is one, behind the zip's local header.
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError("Object arrays cannot be mapped")
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")


def checked_array(array: Any, origin: str) -> Any:
    """The array as features (n, d), signals (n, channels, time), or uint8 images (n, h, w) and (n, h, w, 3 or 4)."""
    if array.ndim == 2 and len(array) and not array.shape[1]:
        raise InputError(f"{origin} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    if 0 in array.shape:
        raise InputError(f"{origin} is empty: its shape is {array.shape}.")
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: give {origin} as real and imaginary parts.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin} holds {array.dtype} values, not real numbers. Pass mixed columns as a DataFrame.")
    if array.ndim == 2 and array.shape[1] > MAX_COLUMNS:
        raise InputError(f"{origin} has {array.shape[1]:,} features, and the limit is {MAX_COLUMNS:,}.")
    if array.ndim == 4 and array.dtype == np.uint8 and isinstance(array, np.ndarray):
        if array.shape[3] not in (1, 3, 4) and array.shape[1] in (1, 3):
            array = array.transpose(0, 2, 3, 1)
        array = array[..., 0] if array.shape[3] == 1 else array
    if array.ndim in (2, 3) or (array.ndim == 4 and (array.shape[3] in (1, 3, 4) or array.shape[1] in (1, 3))):
        return array
    raise InputError(
        f"{origin} is {array.dtype} with shape {array.shape}. Expected features (n, d), float signals "
        "(n, channels, time), or images (n, h, w, 3). Reshape your data, with X[None] if it is a single row."
    )
