"""Predictions as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

_COLUMNS = ["id", "prediction", "confidence"]
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def as_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. Negative numbers stay numbers."""
    text = str(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not (text.startswith("-") and _NUMBER.fullmatch(text)) else text


def holds_predictions(path: Path) -> bool:
    """Whether a file is empty or has our columns alone, so that replacing it loses nothing of the user's."""
    with path.open(errors="replace", newline="") as file:
        header = next(csv.reader(file), _COLUMNS)
    return header[:3] == _COLUMNS and all(name.startswith("proba_") for name in header[3:])


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode(errors="backslashreplace")


def prediction_chunks(
    probabilities: Iterable[np.ndarray],
    classes: np.ndarray,
    ids: Sequence[str] | None,
    *,
    with_probabilities: bool = False,
) -> Iterator[bytes]:
    """The file's bytes, one chunk of rows at a time."""
    names = np.array([as_cell(name) for name in classes], dtype=object)
    yield csv_bytes([[*_COLUMNS, *(f"proba_{name}" for name in classes if with_probabilities)]])
    start = 0
    for chunk in probabilities:
        stop, rounded = start + len(chunk), chunk.round(6)
        row_ids = range(start, stop) if ids is None else map(as_cell, ids[start:stop])
        extra = rounded.T.tolist() if with_probabilities else []
        yield csv_bytes(zip(row_ids, names[chunk.argmax(1)], rounded.max(1).tolist(), *extra, strict=True))
        start = stop
