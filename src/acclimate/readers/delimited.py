"""Splitting delimited text into rows, strictly: a fault is an error with a line number, never a lost row."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import charset_normalizer

from acclimate.runtime.errors import InputError, Quoting

NumberedRows = Iterator[tuple[int, list[str]]]
_SEPARATORS = "\t;|,"  # on a tie, the rarer mark is the likelier separator
_SNIFFED_LINES = 200
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}  # left free, it garbles Western files

csv.field_size_limit(2**31 - 1)


def text_lines(path: Path, encoding: str | None) -> tuple[Iterator[str], list[str]]:
    """The lines, and a note if the encoding was worked out and is not UTF-8."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut short, or is not gzip.") from error
    found = None if encoding else charset_normalizer.from_bytes(content, cp_isolation=list(_ENCODINGS)).best()
    if found is None or found.encoding == "utf_8":
        return _decoded(content, encoding or "utf-8", path), []
    word = re.search(r"\b\w*[^\x00-\x7f]\w*", str(found))
    note = f"Read {path} as {_ENCODINGS[found.encoding]}"
    return _decoded(content, found.encoding, path), [
        Quoting(f"{note}, where one word is {word[0]!r}.") if word else f"{note}."
    ]


def _decoded(content: bytes, encoding: str, path: Path) -> Iterator[str]:
    count = 0
    try:
        for line in io.TextIOWrapper(io.BytesIO(content), encoding, newline=""):
            count += 1
            if "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            count += len((error.object[: error.start] + b".").splitlines())
        raise InputError(
            f"{path}, line {count}: these bytes are not {encoding.upper()} text. Save the file as UTF-8, "
            "or name its encoding with --encoding (cp1251 or shift_jis, say)."
        ) from error
    except LookupError as error:
        raise InputError(f"There is no encoding named {encoding!r}.") from error


def read_rows(lines: Iterator[str], path: Path) -> tuple[NumberedRows, str]:
    """Each row with the line it starts on, and the separator."""
    head = list(islice(lines, _SNIFFED_LINES))
    lines = chain(head, lines)
    agreement = {separator: _agreeing_rows(head, separator) for separator in _SEPARATORS}
    separator = max(agreement, key=lambda mark: agreement[mark])
    if agreement[separator]:
        return _split(lines, separator, path), separator
    if gap := _gap_between_columns([line.strip() for line in head if line.strip()]):
        return _split((gap.sub(r"\1\t", line.strip()).removesuffix("\t") for line in lines), "\t", path), " "
    separator = "\t" if ".tsv" in path.name.lower() else ","
    return _split(lines, separator, path), separator


def _gap_between_columns(head: list[str]) -> re.Pattern[str] | None:
    """Matches a cell and the spaces after it, where spaces part a header and rows that have numbers alike."""
    for gap in (re.compile(r'("[^"]*"|\S+)(?: +|$)'), re.compile(r"(\S+(?: \S+)*)(?:  +|$)")):
        rows = [gap.findall(line) for line in head]
        if len(rows) > 1 and len(rows[0]) > 1 and {len(row) - len(rows[0]) for row in rows[1:]} in ({0}, {1}):
            columns = zip(*rows[1:], strict=True)
            if any(all(re.fullmatch(r"[-+.\deE]+|NA|NaN", cell) for cell in column) for column in columns):
                return gap
    return None


def _agreeing_rows(head: list[str], separator: str) -> int:
    """How many rows this separator splits into the commonest number of cells, if that is more than one."""
    widths = Counter(len(row) for row in csv.reader(head, delimiter=separator, skipinitialspace=True) if row)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return widths[width] if width > 1 else 0


def _split(lines: Iterable[str], separator: str, path: Path) -> NumberedRows:
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    start = 1
    try:
        for row in reader:
            yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start}: a quote is not closed where its cell ends. Close it, and write a quote inside "
            'a quoted cell as "".'
        ) from error
