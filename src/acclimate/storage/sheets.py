"""The CSV of rows to label that `suggest` writes, and reading it back once a person has filled it in."""

import re
from dataclasses import dataclass

import numpy as np

from acclimate.readers import numbers
from acclimate.readers.cells import as_text
from acclimate.readers.data import Data, MediaFiles, Table, kind_of, name_key
from acclimate.readers.labels import has_label
from acclimate.readers.layout import Layout
from acclimate.runtime.errors import InputError, listed
from acclimate.storage.predictions import as_cell, csv_bytes

ID, LABEL, ROW = "id", "label", "row"
_SHOWN_COLUMNS = 30
_REWRITTEN = re.compile(r"[-\d.,]+(E[-+]\d+)?|[\d/.: -]+|\d\d?-[A-Z][a-z]{2}(-\d+)?|[A-Z][a-z]{2}-\d\d")
_BOM = "\ufeff".encode()  # without it, Excel garbles accents


@dataclass(frozen=True)
class Sheet:
    rows: np.ndarray
    """Positions in the batch."""
    labels: np.ndarray
    """Missing where a row was left blank."""


def sheet_cells(data: Data, rows: np.ndarray, layout: Layout) -> list[list[str]]:
    """The header and each row. No prediction is shown, since it would sway the labeller."""
    inputs, shown = data.inputs, dict[str, list[str]]()
    if isinstance(inputs, Table):
        names = sorted(inputs.columns, key=lambda name: layout.roles[name] != "text")[:_SHOWN_COLUMNS]
        shown = {name: as_text(inputs.columns[name].take(rows)).to_pylist() for name in names}
    elif data.spans is not None:
        shown = dict(zip(("start", "end"), data.spans[rows].T.tolist(), strict=True))
    elif not isinstance(inputs, MediaFiles) and kind_of(inputs) == "features":
        shown = {
            f"feature {at}": [f"{value:.6g}" for value in values]
            for at, values in enumerate(inputs[rows].T[:_SHOWN_COLUMNS])
        }
    header = [ID, LABEL, *(f"{name} (input)" if name_key(name) in (ID, LABEL, ROW) else name for name in shown), ROW]
    ids = data.row_names
    body = zip([ids[row] for row in rows], [""] * len(rows), *shown.values(), map(str, rows), strict=True)
    return [[as_cell(cell[:2000]) for cell in line] for line in [header, *body]]


def sheet_bytes(cells: list[list[str]]) -> bytes:
    content = csv_bytes(cells)
    return content if content.isascii() else _BOM + content


def is_sheet(given: Data) -> bool:
    """Whether a table of labels names its rows, in place of holding them."""
    table = given.inputs
    if not isinstance(table, Table) or given.labels is not None or not table.find(LABEL):
        return False
    return bool(table.find(ID) and (table.find(ROW) or len(table.columns) == 2))


def read_sheet(given: Data, batch: Data, layout: Layout) -> Sheet:
    """A spreadsheet may rewrite ids as numbers or dates, so rows go by position where the ids bear it out."""
    table = given.inputs
    if not isinstance(table, Table):
        raise InputError("Labels must be a table with the columns id and label, as `suggest` writes it.")
    label = table.find(LABEL) or (layout.label and table.find(layout.label)) or LABEL
    labels = Layout(label, numeric_outcome=layout.numeric_outcome, habits=layout.habits).labels_of(given, table.origin)
    if not has_label(labels).any():
        raise InputError(f"No row of {table.origin} has a label yet. Fill in its column {label!r}.")
    id_column = table.find(ID) or (layout.id_column and table.find(layout.id_column)) or ID
    ids, known = (
        [*map(_loose, as_text(table.columns[table.require([id_column])[0]]).to_pylist())],
        [*map(_loose, batch.row_names)],
    )
    if column := table.find(ROW):
        places = numbers.as_numbers(table, column)
        if ((places >= 0) & (places < len(known))).all():
            rows = places.astype(int)
            if all(
                name == known[row] or _may_be_rewritten(name, known[row]) for name, row in zip(ids, rows, strict=True)
            ):
                return _checked(Sheet(rows, labels), table)
    position = {name: row for row, name in enumerate(known)}
    if missing := [name for name in ids if name not in position]:
        raise InputError(
            f"{table.origin} names rows that the input lacks: {listed(missing, 3)}. Give the input that it came from."
        )
    if len(position) < len(known):
        raise InputError(f"The input's ids repeat, so {table.origin} needs the column {ROW!r} that `suggest` wrote.")
    return _checked(Sheet(np.array([position[name] for name in ids]), labels), table)


def _loose(name: str) -> str:
    name = name.strip().removeprefix("'")
    return name.lstrip("0") or "0" if name.isdigit() else name


def _may_be_rewritten(written: str, original: str) -> bool:
    """As Excel turns 1234567890123 into 1.23457E+12, and 3-4 or MARCH1 into a date."""
    if written.isdigit() and original.isdigit():
        return len(original) > 15 and written[:14] == original[:14]
    return any(map(str.isdigit, original)) and not written.isdigit() and _REWRITTEN.fullmatch(written) is not None


def _checked(sheet: Sheet, table: Table) -> Sheet:
    rows, counts = np.unique(sheet.rows, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{table.origin} lists row {rows[counts.argmax()]} more than once. Keep one.")
    return sheet
