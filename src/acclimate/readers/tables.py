"""Tables from CSV, Excel, Parquet, JSON Lines and DataFrames. Cells keep their spelling until a column is typed."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from acclimate.readers.data import Data, Table, TableOptions, name_key
from acclimate.readers.delimited import NumberedRows, read_rows, text_lines
from acclimate.runtime.errors import MAX_COLUMNS, InputError, first_line, listed

_CELLS_PER_CHUNK = 200_000
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def _read_delimited(path: Path, options: TableOptions) -> tuple[Table, list[str]]:
    rows, separator = read_rows(path, options.encoding)
    table, notes = _from_rows(rows, str(path), "line", options)
    return replace(table, usual_decimal=None if separator == ";" else "."), notes


def _read_workbook(path: Path, options: TableOptions) -> tuple[Table, list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = [sheet for sheet in every if sheet.height]
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook: {first_line(error)}") from error
    if not sheets:
        raise InputError(f"{path} is empty.")
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    rows = ([_cell_text(cell) or "" for cell in row] for row in sheet.to_python(skip_empty_area=False))
    table, notes = _from_rows(enumerate(rows, 1), str(path), "row", options)
    if len(sheets) > 1:
        notes.append(f"{path} has {len(sheets)} sheets. Read the largest, {sheet.name!r}.")
    return table, notes


def _read_parquet(path: Path, options: TableOptions) -> tuple[Table, list[str]]:
    try:
        return from_frame(pd.read_parquet(path, dtype_backend="pyarrow"), str(path)), []
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error)}") from error


def _read_json_lines(path: Path, options: TableOptions) -> tuple[Table, list[str]]:
    records = {}
    for number, line in enumerate(text_lines(path, options.encoding), 1):
        if line.strip():
            try:
                records[number] = json.loads(line)
            except ValueError:
                records[number] = None
            if not isinstance(records[number], dict):
                raise InputError(f"{path}, line {number} is not a whole JSON object. Write one object a line.")
    table = from_frame(pd.DataFrame(list(records.values()), dtype=object), str(path))
    return replace(table, lines=np.array(list(records)), line_word="line"), []


READERS: dict[str, Callable[[Path, TableOptions], tuple[Table, list[str]]]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], _read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _read_workbook),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".jsonl", ".ndjson"], _read_json_lines),
}


def read_table(path: Path, suffix: str, options: TableOptions) -> Data:
    table, notes = READERS[suffix](path, options)
    return Data(replace(table, folder=path.parent), notes=notes)


def from_frame(frame: pd.DataFrame, origin: str) -> Table:
    if frame.empty:
        raise InputError(f"{origin} is empty.")
    names = _checked_names([str(name).strip() for name in frame.columns], origin)
    # Taking columns one by one would be most of the time that predicting one wide row takes.
    floats = np.flatnonzero([dtype == np.float64 for dtype in frame.dtypes.tolist()])
    block = dict(zip(floats.tolist(), frame.take(floats, axis=1).to_numpy().T, strict=True))
    columns = {
        name: _number_column(block[at]) if at in block else _typed_column(frame[label])
        for at, (name, label) in enumerate(zip(names, frame.columns.tolist(), strict=True))
    }
    return Table(columns, origin, np.arange(len(frame)), "row")


def _number_column(values: np.ndarray) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(values, from_pandas=True)])


def _typed_column(series: pd.Series) -> pa.ChunkedArray:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return _number_column(series.to_numpy())
    if series.dtype.kind in "iufM" or isinstance(series.dtype, pd.StringDtype):
        cells = pa.array(series)
        return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    return pa.chunked_array([[_cell_text(cell) for cell in series.tolist()]], pa.string())


def _cell_text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell
    if not isinstance(cell, list | dict | np.ndarray) and pd.isna(cell):
        return None
    if isinstance(cell, float) and cell.is_integer():  # workbooks store every number as a float
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _checked_names(names: list[str], origin: str) -> list[str]:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{origin} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{origin} has more than one column named {listed(repeated)}. Rename or remove one.")
    return names


def _from_rows(rows: NumberedRows, origin: str, line_word: str, options: TableOptions) -> tuple[Table, list[str]]:
    rows = ((line, row) for line, row in rows if row and (row[0].strip() or "".join(row).strip()))
    head = list(islice(rows, 100))
    start = _header_position([row for _, row in head], {name_key(name) for name in options.expected})
    if len(head) < start + 2:
        raise InputError(f"{origin} has no rows of data.")
    header_line, header = head[start][0], [name.strip() for name in head[start][1]]
    if _looks_like_data(header):
        raise InputError(f"{origin}, {line_word} {header_line} holds numbers, not column names. Add a header.")
    names, width = _checked_names(header, origin), len(header)

    chunks: list[list[pa.Array]] = [[] for _ in names]
    lines: list[int] = []
    rows = chain(head[start + 1 :], rows)
    while chunk := list(islice(rows, max(256, _CELLS_PER_CHUNK // width))):
        cells: list[str] = []
        for line, row in chunk:
            if len(row) != width:
                if any(header[len(row) :]) or any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{origin}, {line_word} {line} has {len(row)} cells, but the header on {line_word} "
                        f"{header_line} has {width}. Add the missing cells, or quote a cell that holds the separator."
                    )
                row = (row + [""] * width)[:width]  # only trailing separators differ
            cells += row
            lines.append(line)
        flat = pa.array(cells, pa.string())
        for position, column in enumerate(chunks):
            column.append(flat.take(np.arange(position, len(flat), width)))

    columns = {
        name: pa.chunked_array(column)
        for name, written, column in zip(names, header, chunks, strict=True)
        if written or any(cell.strip() for chunk in column for cell in chunk.to_pylist())
    }
    notes = [f"Took {line_word} {header_line} of {origin} as the header, below a title."] if start else []
    return Table(columns, origin, np.array(lines), line_word), notes


def _header_position(rows: list[list[str]], expected: set[str]) -> int:
    """Titles and notes above a header fill at most half of the table's columns, or start with #."""
    if not rows:
        return 0
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    used = len({column for row in rows if len(row) == width for column, cell in enumerate(row) if cell.strip()})
    if used == 1:
        return next((position for position, row in enumerate(rows[:20]) if expected & set(map(name_key, row))), 0)
    for position, row in enumerate(rows[:20]):
        filled = sum(bool(cell.strip()) for cell in row)
        over_an_index = len(row) == width and not row[0].strip() and filled == used - 1
        comment = row[0].startswith("#") and len(row) != width
        if not comment and (filled > used / 2 or over_an_index):
            return position
    return 0


def _looks_like_data(header: list[str]) -> bool:
    """Numbers can name columns too (0, 1, 2, or wavelengths), but then they are in order."""
    numbers = [float(name.replace(",", ".")) for name in map(name_key, header) if _NUMBER.fullmatch(name)]
    in_order = len(numbers) > 2 and sorted(set(numbers)) in (numbers, numbers[::-1])
    return len(numbers) > len(header) / 2 and not in_order and numbers not in ([0], [0, 1])
