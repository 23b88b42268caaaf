"""Tables whose cells already have types. Numbers stay numbers, and only what is text is ever parsed."""

import datetime
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from acclimate.readers.data import Table
from acclimate.runtime.errors import MAX_COLUMNS, InputError, listed

RAGGED = "ragged"
"""Stands for lists of differing lengths, which are refused only if a model would need them."""
Named = Iterator[tuple[str, pa.ChunkedArray]]


def from_frame(frame: pd.DataFrame, origin: str) -> Table:
    names = [str(name).strip() for name in frame.columns]
    # Taking columns one by one would be most of the time that predicting one wide row takes.
    floats = np.flatnonzero([dtype == np.float64 for dtype in frame.dtypes.tolist()])
    block = dict(zip(floats.tolist(), frame.take(floats, axis=1).to_numpy().T, strict=True))
    columns = [
        (name, _chunked(pa.array(block[at], from_pandas=True)) if at in block else _from_series(frame.iloc[:, at]))
        for at, name in enumerate(names)
    ]
    index = str(frame.index.name) if frame.index.name is not None and str(frame.index.name) not in names else None
    if index:
        columns.insert(0, (index, _from_series(frame.index.to_series())))
    return _table(columns, len(frame), origin, index)


def from_arrow(table: pa.Table, origin: str) -> Table:
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns = [
        (name.strip(), column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    ]
    index = stored[0] if len(stored) == 1 else None
    if isinstance(index, dict):  # pandas stores evenly spaced numbers as their range
        numbers = _chunked(pa.array(np.arange(index["start"], index["stop"], index["step"])))
        if (index := index["name"]) and len(numbers) == len(table) and index not in table.column_names:
            columns.insert(0, (index, numbers))
    return _table(columns, len(table), origin, index if index in dict(columns) else None)


def from_cells(cells: Sequence[Any]) -> pa.ChunkedArray:
    """A column of Python objects."""
    kinds = set(map(type, cells))
    if kinds <= {str, type(None)}:
        return pa.chunked_array([cells], pa.string())
    cells = [
        None if not isinstance(cell, list) and (pd.isna(cell) or cell == "") else cell for cell in map(_plain, cells)
    ]
    if any(isinstance(cell, list | dict | bytes) for cell in cells):
        try:
            return pa.chunked_array([cells])
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            cells = [json.dumps(cell, default=str) if isinstance(cell, list | dict) else cell for cell in cells]
    numbers = [cell if isinstance(cell, Real) and not isinstance(cell, bool) else None for cell in cells]
    n_numbers, n_filled = (sum(cell is not None for cell in part) for part in (numbers, cells))
    if n_numbers == n_filled and all(abs(float(number or 0)) < 2**53 for number in numbers):
        return pa.chunked_array([numbers], None if n_numbers else pa.float64())
    text = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    if not n_numbers:
        return _chunked(text)
    return _chunked(pa.StructArray.from_arrays([text, pa.array(np.array(numbers, float))], ["text", "number"]))


def is_mixed(cells: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_struct(cells.type) and [part.name for part in cells.type] == ["text", "number"])


def checked_names(names: list[str], origin: str) -> list[str]:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{origin} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{origin} has more than one column named {listed(repeated)}. Rename or remove one.")
    return names


def _table(columns: list[tuple[str, pa.ChunkedArray]], n_rows: int, origin: str, index: str | None) -> Table:
    if not n_rows or not columns:
        raise InputError(f"{origin} is empty.")
    flat = [part for name, cells in columns for part in _flattened(name, cells, origin)]
    names = checked_names([name for name, _ in flat], origin)
    return Table(
        dict(zip(names, (cells for _, cells in flat), strict=True)), origin, np.arange(n_rows), "row", index=index
    )


def _flattened(name: str, cells: pa.ChunkedArray, origin: str) -> Named:
    """As columns of numbers, timestamps, text or bytes. A vector gives a column for each of its places."""
    kind, types = cells.type, pa.types
    if types.is_integer(kind) or types.is_timestamp(kind) or kind in (pa.float64(), pa.string()) or is_mixed(cells):
        yield name, cells
    elif types.is_dictionary(kind):
        values = pa.string() if "string" in str(kind.value_type) else kind.value_type  # a view cannot be indexed
        decoded = [chunk.dictionary.cast(values).take(chunk.indices) for chunk in cells.chunks]
        yield from _flattened(name, pa.chunked_array(decoded, values), origin)
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _flattened(name, pa.chunked_array([chunk.storage for chunk in cells.chunks]), origin)
    elif types.is_struct(kind):
        parts = dict(zip((part.name for part in kind), cells.flatten(), strict=True))
        if set(parts) == {"bytes", "path"}:  # an image or a sound, as Hugging Face stores one
            parts = {"": parts["path" if parts["bytes"].null_count else "bytes"]}
        for part, values in parts.items():
            yield from _flattened(f"{name}.{part}".rstrip("."), values, origin)
    elif hasattr(kind, "value_type"):
        yield from _vector_columns(name, cells, origin)
    elif "binary" in str(kind):
        yield name, cells if kind == pa.binary() else cells.cast(pa.large_binary())
    elif types.is_duration(kind):
        yield name, _chunked(pa.array(cells.to_numpy() / np.timedelta64(1, "s"), from_pandas=True))
    elif types.is_floating(kind) or types.is_decimal(kind):
        yield name, cells if kind == pa.float32() else cells.cast(pa.float64())
    else:
        yield name, cells.cast(pa.string())


def _vector_columns(name: str, cells: pa.ChunkedArray, origin: str) -> Named:
    values = pc.list_flatten(cells, recursive=True)
    if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):  # tags, say
        yield name, from_cells([(cell and " ".join(map(str, cell))) or None for cell in cells.to_pylist()])
        return
    present = cells.is_valid().to_numpy()
    if len(pc.list_value_length(cells).drop_null().unique()) > 1 or len(values) % max(present.sum(), 1):
        yield name, _chunked(pa.StructArray.from_arrays([pa.nulls(len(cells))], [RAGGED]))
        return
    width = len(values) // max(present.sum(), 1)
    checked_names([*map(str, range(width))], f"{origin}, column {name!r},")
    matrix = np.full((width, len(cells)), np.nan, np.float32)
    matrix[:, present] = values.to_numpy().reshape(present.sum(), width).T
    for place, column in enumerate(matrix):
        yield f"{name}[{place}]", _chunked(pa.array(column, from_pandas=True))


def _from_series(series: pd.Series) -> pa.ChunkedArray:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype):
        return from_cells(series.tolist())
    if series.dtype.kind == "c":
        raise InputError(f"Complex data not supported: give the column {series.name!r} as real and imaginary parts.")
    return _chunked(pa.array(series))


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | np.generic) and cell.dtype.kind != "M":
        cell = cell.tolist()
    if isinstance(cell, Image.Image):
        cell.save(buffer := io.BytesIO(), "TIFF")
        return buffer.getvalue()
    if isinstance(cell, datetime.timedelta | Decimal):
        cell = float(cell) if isinstance(cell, Decimal) else cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:  # workbooks store every number as a float
        return int(cell)
    return list(cell) if isinstance(cell, tuple) else cell


def _chunked(cells: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
