"""Tables from CSV, workbooks, Parquet and JSON Lines."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from acclimate.readers import typed
from acclimate.readers.data import Data, Table, TableOptions, name_key
from acclimate.readers.delimited import read_rows, text_lines
from acclimate.readers.grid import from_rows
from acclimate.runtime.errors import InputError, first_line, listed

Read = tuple[Table, list[str]]
"""A table, and notes on how it was read."""


def _read_delimited(path: Path, options: TableOptions) -> Read:
    lines, notes = text_lines(path, options.encoding)
    rows, separator = read_rows(lines, path)
    table, found = from_rows(rows, str(path), "line", options.expected)
    return replace(table, separator=separator), notes + found


def _read_workbook(path: Path, options: TableOptions) -> Read:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_path(path)
        listing = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        named = [sheet.name for name in options.sheet for sheet in listing if name_key(sheet.name) == name_key(name)]
        visible = [sheet.name for sheet in listing if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: _cells(book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods"))
            for name in named[:1] or visible
        }
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook: {first_line(error)}") from error
    if options.sheet and not named and len(visible) > 1:
        raise InputError(f"{path} has no sheet {listed(options.sheet)}. It has {listed(visible)}.")
    name = _data_sheet(path, sheets, options)
    table, notes = from_rows(enumerate(sheets[name], 1), str(path), "row", options.expected)
    return table, [f"Read the sheet {name!r} of {path}."] * (len(listing) > 1) + notes


def _cells(sheet: Any) -> list[list[Any]]:
    """A cell merged down a column holds for all of its rows. One merged across is a title, and stays single."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sorted(
        sheet.merged_cell_ranges or (), key=lambda ends: ends[0][1] != ends[1][1]
    ):
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1] if left == right else ():
                row[left] = rows[top][left]
            heads_a_group = top == bottom < min(5, len(rows) - 2) and all(
                isinstance(cell, str) and cell for cell in rows[top + 1][left : right + 1]
            )
            if heads_a_group:  # the names are in the row below
                rows[top + 1] = [name or above for name, above in zip(rows[top + 1], rows[top], strict=True)]
                rows[top] = [""] * len(rows[top])
    return rows


def _data_sheet(path: Path, sheets: dict[str, list[list[Any]]], options: TableOptions) -> str:
    """The one sheet that could be the data. Notes and legends lack its columns, or are far smaller."""
    wanted = {name_key(name) for name in [*options.expected, options.label] if name}
    known = {
        name: len(wanted & {name_key(str(cell)) for row in rows[:20] for cell in row}) for name, rows in sheets.items()
    }
    sizes = {name: sum(cell != "" for row in rows for cell in row) for name, rows in sheets.items()}
    likely = [name for name in sheets if sizes[name] and known[name] == max(known.values())]
    if not likely:
        raise InputError(f"{path} is empty.")
    if len(wanted) < 2 or not max(known.values()):
        largest = max(likely, key=lambda name: sizes[name])
        header = {cell for cell in sheets[largest][0] if cell != ""}
        likely = [name for name in likely if sizes[name] > sizes[largest] / 10 or header == {*sheets[name][0]} - {""}]
    if len(likely) > 1:
        raise InputError(f"The data in {path} could be on any of the sheets {listed(likely)}. Name one with --sheet.")
    return likely[0]


def _read_parquet(path: Path, options: TableOptions) -> Read:
    """A file, or a folder of parts."""
    import pyarrow.parquet

    try:
        return typed.from_arrow(pyarrow.parquet.read_table(path), str(path)), []
    except pa.ArrowException as error:
        raise InputError(f"{path} is not readable Parquet: {first_line(error)}") from error


def _read_json_lines(path: Path, options: TableOptions) -> Read:
    (lines, notes), records = text_lines(path, options.encoding), {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                records[number] = json.loads(line)
            except ValueError:
                records[number] = None
            if not isinstance(records[number], dict):
                raise InputError(f"{path}, line {number} is not a whole JSON object. Write one object a line.")
    table = typed.from_frame(pd.DataFrame(list(records.values()), dtype=object), str(path))
    return replace(table, lines=np.array(list(records)), line_word="line"), notes


READERS: dict[str, Callable[[Path, TableOptions], Read]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat", ".prn"], _read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _read_workbook),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".jsonl", ".ndjson"], _read_json_lines),
}


def read_table(path: Path, suffix: str, options: TableOptions) -> Data:
    table, notes = READERS[suffix](path, options)
    return Data(replace(table, path=path), notes=notes)
