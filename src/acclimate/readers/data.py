"""What the readers produce, whatever the file was."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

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
    sheet: Sequence[str] = ()
    """A workbook's sheet is the first of these that it has."""
    window: int | None = None
    stride: int | None = None
    expected: Sequence[str] = ()
    """Column names known from the source, which help to find the header and the sheet."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "day", "month"):
            raise InputError(f"The date order must be 'day' or 'month', not {self.date_order!r}.")
        if self.window is not None and not (self.window >= 2 and (self.stride is None or self.stride >= 1)):
            raise InputError("A window needs at least 2 samples, and a stride at least 1.")
        if self.stride and not self.window:
            raise InputError("--stride needs --window.")


@dataclass(frozen=True)
class MediaFiles:
    """Images or sounds that are still encoded."""

    paths: Sequence[str]
    kind: str = "images"
    """"images" or "audio"."""
    fetch: Callable[[int], bytes] | None = None
    """Gives each one's bytes, where they are not in files. The paths then only name them."""

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray) -> "MediaFiles":
        fetch = self.fetch
        return MediaFiles([self.paths[row] for row in rows], self.kind, fetch and (lambda at: fetch(int(rows[at]))))

    @cached_property
    def digests(self) -> list[bytes]:
        return [digest(self.read(row)) for row in range(len(self))]

    def read(self, row: int, expected: bytes | None = None) -> bytes:
        """`expected` is the digest that the content must have."""
        try:
            content = self.fetch(int(row)) if self.fetch else Path(self.paths[row]).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {self.paths[row]}: {error.strerror}.") from error
        if expected is not None and digest(content) != expected:
            raise InputError(f"{self.paths[row]} changed while it was being read. Run again.")
        return content


@dataclass(frozen=True)
class LazyArray:
    """An array that is too large to make whole, such as a sparse matrix. Indexing gives dense rows."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[np.ndarray], np.ndarray]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        return self.fetch(rows) if rows.ndim else self.fetch(rows[None])[0]


@dataclass(frozen=True)
class Habits:
    """How the tables of a fit were written, to settle what a later table leaves open."""

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    """What followed each column's numbers in the source, such as "mg" or "%"."""
    fractions: Sequence[str] = ()
    """The columns of numbers in which 45% is 0.45, not 45."""


@dataclass(frozen=True)
class Table:
    """Named columns: text as it was written, or typed values. A column that mixes them is a (text, number) struct."""

    columns: dict[str, pa.ChunkedArray]
    origin: str
    lines: np.ndarray
    """Where each row is in its file, for messages."""
    line_word: str = "line"
    path: Path | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    """This and the decimal mark are set only where the user names them."""
    habits: Habits | None = None
    index: str | None = None
    """The column that was a DataFrame's named index."""
    positional: bool = False
    """Whether it came as an array, whose columns have places but no names."""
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

    @cached_property
    def proofs(self) -> dict[str, str | None]:
        """Remembers what the whole table proves of its own spelling, which takes a look at every column."""
        return {}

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


Inputs = np.ndarray | LazyArray | MediaFiles | Table


@dataclass(frozen=True)
class Data:
    """Inputs, with whatever else their file held."""

    inputs: Inputs
    labels: np.ndarray | None = None
    ids: Sequence[str] | None = None
    notes: list[str] = field(default_factory=list)
    """What was left out or decided while reading, to tell the user."""
    spans: np.ndarray | None = None
    """The start and end of each window, as text (n, 2)."""

    def subset(self, rows: np.ndarray) -> "Data":
        inputs = self.inputs
        if isinstance(inputs, LazyArray):
            some: Inputs = LazyArray((len(rows), *inputs.shape[1:]), inputs.dtype, lambda at: inputs.fetch(rows[at]))
        else:
            some = inputs[rows]
        labels, spans = (None if part is None else part[rows] for part in (self.labels, self.spans))
        return Data(some, labels, None if self.ids is None else [self.ids[row] for row in rows], self.notes, spans)

    @property
    def row_names(self) -> Sequence[str]:
        return [*map(str, range(len(self.inputs)))] if self.ids is None else self.ids


def kind_of(inputs: Inputs) -> str:
    """One of "images", "audio", "table", "signals" and "features"."""
    if isinstance(inputs, Table):
        return "table"
    if isinstance(inputs, MediaFiles):
        return inputs.kind
    if inputs.ndim == 4 or (inputs.ndim == 3 and inputs.dtype == np.uint8):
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
    if isinstance(inputs, MediaFiles):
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
