"""Splitting delimited text into rows, strictly: a fault is an error with a line number, never a lost row."""

import csv
import gzip
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from acclimate.runtime.errors import InputError

NumberedRows = Iterator[tuple[int, list[str]]]
_SEPARATORS = "\t;|,"  # on a tie, the rarer mark is the likelier separator
_SNIFFED_LINES = 200

csv.field_size_limit(2**31 - 1)


def text_lines(path: Path, encoding: str | None) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    count = 0
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig", newline="") as file:
            for line in file:
                count += 1
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            count += len((error.object[: error.start] + b".").splitlines())
        raise InputError(
            f"{path}, line {count}: these bytes are not {encoding or 'UTF-8'} text. Save the file as UTF-8, "
            "or name its encoding with --encoding (cp1252 or utf-16, say)."
        ) from error
    except LookupError as error:
        raise InputError(f"There is no encoding named {encoding!r}.") from error
    except EOFError as error:
        raise InputError(f"{path} is cut short.") from error


def read_rows(path: Path, encoding: str | None) -> tuple[NumberedRows, str]:
    """Each row with the line it starts on, and the separator."""
    lines = text_lines(path, encoding)
    head = list(islice(lines, _SNIFFED_LINES))
    agreement = {separator: _agreeing_rows(head, separator) for separator in _SEPARATORS}
    separator = max(agreement, key=lambda mark: agreement[mark])
    if not agreement[separator]:
        separator = "\t" if ".tsv" in path.name.lower() else ","
    return _split(chain(head, lines), separator, path), separator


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
