"""Reading cells as text, categories and booleans, whatever their case and however missing is spelt."""

import unicodedata
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acclimate.readers.data import Table
from acclimate.readers.typed import is_mixed
from acclimate.runtime.errors import InputError

_MISSING_WORDS = ("na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "missing", "\\n")
_SPREADSHEET_ERRORS = ("#n/a", "#na", "#div/0!", "#value!", "#num!", "#null!", "#ref!")
_MISSING = pa.array(["", "?", "-", "--", "–", "—", ".", *_MISSING_WORDS, *_SPREADSHEET_ERRORS])
TRUE, FALSE = ("true", "yes", "y", "t"), ("false", "no", "n", "f")

OTHER_ROLES = "or name the column in --categorical or --ignore"


def is_numeric(cells: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def is_opaque(cells: pa.ChunkedArray) -> bool:
    """Bytes, or lists of differing lengths."""
    return "binary" in str(cells.type) or (pa.types.is_struct(cells.type) and not is_mixed(cells))


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells as written, with "" for nothing."""
    if is_mixed(cells):
        cells = cells.flatten()[0]
    elif is_opaque(cells):
        cells = pa.chunked_array([pa.nulls(len(cells))])
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def as_words(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells in lower case, with null for every spelling of missing."""
    words = pc.utf8_lower(as_text(cells))
    return pc.if_else(pc.is_in(words, _MISSING), None, words)


def as_prose(cells: pa.ChunkedArray) -> list[str]:
    """The cells as written, with "" for every spelling of missing."""
    return _normalized("NFC", pc.if_else(pc.is_null(as_words(cells)), "", as_text(cells)))


def _normalized(form: Literal["NFC", "NFKC"], texts: pa.Array) -> list[str]:
    """Not by pyarrow, some of whose versions leave accents apart, so that a saved model would miss its categories."""
    return [unicodedata.normalize(form, text) for text in texts.to_pylist()]


def as_categories(cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct values, in one spelling each, and each row's index among them. Missing is ""."""
    encoded = as_words(cells).fill_null("").combine_chunks().dictionary_encode()
    names = pa.array(_normalized("NFKC", encoded.dictionary), pa.string())
    names = pc.replace_substring_regex(names, r"^(-?\d+)[.,]0+$", r"\1")
    merged = pc.replace_substring_regex(names, r"\s+", " ").dictionary_encode()
    return merged.dictionary.to_pylist(), merged.indices.to_numpy()[encoded.indices.to_numpy()]


def as_written(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The words of the cells that really are text."""
    words = as_words(cells)
    return pc.if_else(pc.is_nan(cells.flatten()[1]), words, None) if is_mixed(cells) else words


def text_samples(table: Table) -> list[pa.ChunkedArray]:
    return [as_written(cells[:1000]) for cells in list(table.columns.values())[:300] if not is_numeric(cells)]


def as_booleans(table: Table, name: str) -> np.ndarray:
    """1, 0, or NaN for anything else, which is like an unseen category."""
    words = as_words(table.columns[name])
    true, false = (
        pc.is_in(words, pa.array(spellings)).to_numpy() for spellings in ([*TRUE, "1", "1.0"], [*FALSE, "0", "0.0"])
    )
    return np.where(true | false, true, np.nan)


def refuse_first(table: Table, name: str, fits: pa.ChunkedArray, expected: str, remedy: str) -> None:
    row = pc.index(fits, False).as_py()
    if row >= 0:
        raise InputError(f"{table.where(name, row)}: {table.columns[name][row].as_py()!r} is not {expected}. {remedy}.")
