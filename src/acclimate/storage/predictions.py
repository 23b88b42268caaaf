"""Predictions as CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from acclimate.readers.data import Data

_HEADER = re.compile(r"id,(start,end,)?prediction,(confidence|low,high)(,proba_[^,]*)*")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def as_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. Negative numbers stay numbers."""
    text = str(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not (text.startswith("-") and _NUMBER.fullmatch(text)) else text


def holds_predictions(path: Path) -> bool:
    """Whether a file is empty or has our columns alone, so that replacing it loses nothing of the user's."""
    with path.open(errors="replace", newline="") as file:
        header = ",".join(next(csv.reader(file), []))
    return not header or _HEADER.fullmatch(header) is not None


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    lines: list[str] = []
    # The writer quotes a carriage return only if its line ending has one.
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join([f"{line[:-2]}\n" for line in lines]).encode(errors="backslashreplace")


def prediction_chunks(chunks: Iterable[dict[str, np.ndarray]], data: Data) -> Iterator[bytes]:
    """The file's bytes, from the columns of one chunk of `data`'s rows at a time."""
    start = 0
    for columns in chunks:
        stop = start + len(columns["prediction"])
        if data.spans is not None:
            columns = dict(zip(("start", "end"), data.spans[start:stop].T, strict=True)) | columns
        if not start:
            yield csv_bytes([["id", *columns]])
        cells = [part.tolist() if part.dtype.kind in "biuf" else map(cache(as_cell), part) for part in columns.values()]
        yield csv_bytes(
            zip(range(start, stop) if data.ids is None else map(as_cell, data.ids[start:stop]), *cells, strict=True)
        )
        start = stop
