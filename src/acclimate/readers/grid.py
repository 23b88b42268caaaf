"""Finding the table in rows of cells: its header, and the titles, units and totals that are not data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from acclimate.readers import cells as parsing
from acclimate.readers.data import Table, name_key
from acclimate.readers.numbers import as_numbers
from acclimate.readers.typed import checked_names, from_cells
from acclimate.runtime.errors import InputError

NumberedRows = Iterator[tuple[int, list[Any]]]
_CELLS_PER_CHUNK = 200_000
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_TOTAL = re.compile(
    r"(grand |overall )?(totals?|sum|average|mean|summe|gesamt(summe|ergebnis)?|total général|totale):?"
)


def from_rows(rows: NumberedRows, origin: str, word: str, expected: Sequence[str]) -> tuple[Table, list[str]]:
    """`word` is "line" for a text file, whose cells are all strings, and "row" for a workbook."""
    rows = ((line, row) for line, row in rows if row and (str(row[0]).strip() or any(map(str.strip, map(str, row)))))
    head = list(islice(rows, 100))
    texts = [[_text(cell) for cell in row] for _, row in head]
    known = {name_key(name) for name in expected}
    start = _header_position(texts, known)
    if len(head) < start + 2:
        raise InputError(f"{origin} has no rows of data.")
    header_line, header, written = head[start][0], texts[start], head[start][1]
    body = [row for row in texts[start + 1 :] if row != header]
    one_longer = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    if one_longer and len({row[0] for row in body}) == len(body):  # R writes no name above its row names
        header = ["", *header]
    if not known & set(map(name_key, header)) and _looks_like_data(header, body):
        raise InputError(f"{origin}, {word} {header_line} holds data, not column names. Add a header.")
    notes = [f"Took {word} {header_line} of {origin} as the header, below a title."] if start else []
    if _holds_units(body):
        notes.append(f"Left out {word} {head.pop(start + 1)[0]} of {origin}: it holds units.")

    data = ((line, row) for line, row in chain(head[start + 1 :], rows) if row != written)  # joined files repeat it
    columns, lines = _columns(_evened(data, header, f"{origin}, {word}", header_line), len(header), word == "line")
    if not lines:
        raise InputError(f"{origin} has no rows of data.")
    named = {
        name: column
        for name, given, column in zip(checked_names(header, origin), header, columns, strict=True)
        if given or parsing.as_words(column).null_count < len(column)
    }
    table = Table(named, origin, np.array(lines), word)
    while len(table) > 3 and _ends_in_a_total(table):
        notes.append(f"Left out {word} {table.lines[-1]} of {origin}: it holds totals.")
        table = Table({name: column[:-1] for name, column in table.columns.items()}, origin, table.lines[:-1], word)
    return table, notes


def _text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _evened(rows: NumberedRows, header: list[str], place: str, header_line: int) -> NumberedRows:
    width = len(header)
    for line, row in rows:
        if len(row) != width:
            if any(header[len(row) :]) or any(map(str.strip, row[width:])):
                raise InputError(
                    f"{place} {line} has {len(row)} cells, but the header on line {header_line} has {width}. "
                    "Add the missing cells, or quote a cell that holds the separator."
                )
            row = (row + [""] * width)[:width]  # only trailing separators differ
        yield line, row


def _columns(rows: NumberedRows, width: int, all_text: bool) -> tuple[list[pa.ChunkedArray], list[int]]:
    if not all_text:
        whole = dict(rows)
        return [from_cells(column) for column in zip(*whole.values(), strict=True)], list(whole)
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    lines: list[int] = []
    while chunk := dict(islice(rows, max(256, _CELLS_PER_CHUNK // width))):
        flat = pa.array(list(chain.from_iterable(chunk.values())), pa.string())
        lines += chunk
        for position, column in enumerate(chunks):
            column.append(flat.take(np.arange(position, len(flat), width)))
    return [pa.chunked_array(column, pa.string()) for column in chunks], lines


def _header_position(rows: list[list[str]], expected: set[str]) -> int:
    """Titles and notes above a header fill at most half of the table's columns, or start with #."""
    if not rows:
        return 0
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    used = len({column for row in rows if len(row) == width for column, cell in enumerate(row) if cell})
    if used == 1:
        return next((position for position, row in enumerate(rows[:20]) if expected & set(map(name_key, row))), 0)
    for position, row in enumerate(rows[:20]):
        filled = sum(map(bool, row))
        over_an_index = len(row) == width and not row[0] and filled == used - 1
        comment = row[0].startswith("#") and len(row) != width
        if not comment and (filled > used / 2 or over_an_index):
            return position
    return 0


def _looks_like_data(header: list[str], body: list[list[str]]) -> bool:
    """Numbers can name columns too (0, 1, 2, or wavelengths), but then they are in order."""
    numbers = [float(name.replace(",", ".")) for name in header if _NUMBER.fullmatch(name)]
    if (len(numbers) > 2 and sorted(set(numbers)) in (numbers, numbers[::-1])) or header in (["0"], ["0", "1"]):
        return False
    votes = []
    for name, column in zip(header, zip(*body, strict=False), strict=False):
        if name and _is_numeric(column):
            votes.append(_NUMBER.fullmatch(name) is not None)
        elif np.mean([len(cell.split()) for cell in column]) >= 5:
            votes.append(len(name.split()) >= 4 and not name.endswith(("?", ":")))  # a survey's questions are names
        elif name and len(set(column)) < len(column) / 3:
            votes.append(name in column)
    return len(numbers) > len(header) / 2 or (bool(votes) and all(votes))


def _is_numeric(column: Sequence[str]) -> bool:
    filled = [cell for cell in column if cell]
    return sum(_NUMBER.fullmatch(cell) is not None for cell in filled) > 0.8 * len(filled)


def _holds_units(body: list[list[str]]) -> bool:
    """Whether the first row has no number, but some word, above several columns of numbers or above one alone."""
    if len(body) < 3 or any(map(_NUMBER.fullmatch, body[0])):
        return False
    below = zip(*body[1:], strict=False)
    above = [cell for cell, column in zip(body[0], below, strict=False) if _is_numeric(column)]
    words = parsing.as_words(pa.chunked_array([above], pa.string())).drop_null().to_pylist()
    units = [word for word in words if not re.match(r"\W*\d[\d.,]*($|[^/\d.,])", word)]
    return len(units) == len(words) > 0 and (len(above) > 1 or sum(map(bool, body[0])) == 1)


def _ends_in_a_total(table: Table) -> bool:
    """Whether the last row is called a total, as no other is, or holds the sums of the numbers above it."""
    sums: list[bool] = []
    for name, column in islice(table.columns.items(), 30):
        last = parsing.as_text(column[-1:])[0].as_py().lower()
        if _TOTAL.fullmatch(last):
            return parsing.as_words(column).to_pylist().count(last) == 1
        if _NUMBER.fullmatch(last) and len(sums) < 3 and all(sums):
            try:
                values = np.nan_to_num(as_numbers(table, name))
            except InputError:
                continue
            if np.count_nonzero(values[:-1]) > 3:
                sums.append(bool(values[-1]) and abs(values[:-1].sum() - values[-1]) <= 1e-3 * abs(values[-1]))
    return len(sums) >= 2 and all(sums)
