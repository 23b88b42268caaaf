"""What the readers produce, whatever the file was."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from acclimate.runtime.errors import InputError, listed


@dataclass(frozen=True)
class TableOptions:
    """What the user says about a table, where it cannot be told from the file."""

    label: str | None = None
    id_column: str | None = None
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    expected: Sequence[str] = ()
    """Column names known from the source. In a table of one column, only they tell the header from a title."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "day", "month"):
            raise InputError(f"The date order must be 'day' or 'month', not {self.date_order!r}.")


@dataclass(frozen=True)
class ImageFiles:
    paths: Sequence[str]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray) -> "ImageFiles":
        return ImageFiles([self.paths[row] for row in rows])

    @cached_property
    def digests(self) -> list[bytes]:
        return [digest(self.read(row)) for row in range(len(self))]

    def read(self, row: int) -> bytes:
        try:
            return Path(self.paths[row]).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the image {self.paths[row]}: {error.strerror}.") from error


@dataclass(frozen=True)
class Table:
    """Named columns: text as it was written, or the values of a typed format."""

    columns: dict[str, pa.ChunkedArray]
    origin: str
    lines: np.ndarray
    """Where each row is in its file, for messages."""
    line_word: str = "line"
    folder: Path = Path()
    """What image paths are relative to."""
    decimal: str | None = None
    """The decimal mark, where the user or the format fixes it."""
    usual_decimal: str | None = "."
    """The mark to assume for 1.234 when nothing in the file settles it."""
    date_order: str | None = None
    bare_text: bool = False
    """A list of strings: one text column, whose name means nothing."""

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: np.ndarray) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    @cached_property
    def _names(self) -> dict[str, str]:
        return {name_key(name): name for name in self.columns}

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name."""
        return name if name in self.columns else self._names.get(name_key(name))

    def require(self, names: Sequence[str]) -> list[str]:
        found = [self.find(name) for name in names]
        if missing := [name for name, match in zip(names, found, strict=True) if match is None]:
            raise InputError(f"{self.origin} has no column {listed(missing)}. It has {listed(self.columns, 12)}.")
        return [name for name in found if name is not None]

    def without(self, names: Sequence[str | None]) -> "Table":
        dropped = {self.find(name) for name in names if name is not None}
        return replace(self, columns={name: cells for name, cells in self.columns.items() if name not in dropped})

    def where(self, name: str, row: int) -> str:
        return f"{self.origin}, {self.line_word} {self.lines[row]}, column {name!r}"


Inputs = np.ndarray | ImageFiles | Table


@dataclass(frozen=True)
class Data:
    """Inputs, with whatever else their file held."""

    inputs: Inputs
    labels: np.ndarray | None = None
    ids: Sequence[str] | None = None
    notes: list[str] = field(default_factory=list)
    """What was left out while reading, to tell the user."""


def kind_of(inputs: Inputs) -> str:
    """One of "images", "table", "signals" and "features"."""
    if isinstance(inputs, Table):
        return "table"
    if isinstance(inputs, ImageFiles) or (inputs.ndim > 2 and inputs.dtype == np.uint8):
        return "images"
    return "signals" if inputs.ndim == 3 else "features"


def name_key(name: str) -> str:
    """Column names match whatever their case, spacing and Unicode form."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def spread(n_rows: int, most: int) -> np.ndarray:
    """Up to `most` sorted row numbers that stand for all rows, the same on every call."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def fingerprint(inputs: Inputs) -> str:
    """A digest of everything in the inputs."""
    total = hashlib.sha256()
    if isinstance(inputs, ImageFiles):
        total.update(b"".join(inputs.digests))
    elif isinstance(inputs, Table):
        for name, column in inputs.columns.items():
            total.update(name.encode())
            for buffer in filter(None, column.combine_chunks().buffers()):
                total.update(buffer)
    else:
        step = max(1, 2**24 // inputs[:1].nbytes)
        for start in range(0, len(inputs), step):
            total.update(inputs[start : start + step].tobytes())
    return total.hexdigest()
