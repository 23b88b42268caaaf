"""Reading a column's cells as text, numbers, booleans or dates, in the spellings that people use."""

import unicodedata
import warnings
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from acclimate.readers.data import Table
from acclimate.runtime.errors import InputError

_MISSING_WORDS = ("na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "missing", "\\n")
_SPREADSHEET_ERRORS = ("#n/a", "#na", "#div/0!", "#value!", "#num!", "#null!", "#ref!")
_MISSING = pa.array(["", "?", "-", "--", "–", "—", ".", *_MISSING_WORDS, *_SPREADSHEET_ERRORS])
TRUE, FALSE = ("true", "yes", "y", "t"), ("false", "no", "n", "f")

_EXPONENT = r"(e[-+]?\d+)?"
_POINT = rf"^[-+]?(((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}|inf|infinity)$"
_COMMA = rf"^[-+]?(((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}|inf|infinity)$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?\.?"
_DATE = (
    rf"^([a-z]+day,? |[a-z]{{3}}, )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?"
    rf"|\d\d?[-/]\d\d?[-/](\d\d){{1,2}}|\d\d?\.\d\d?\.(\d\d){{1,2}}"
    rf"|{_DAY}[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})([t, ]+\d\d?:\d\d.*)?$"
)
_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d\d"


def is_numeric(cells: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells as written, with "" for nothing."""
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


def looks_like_number(words: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(_bare_numbers(words), f"{_POINT}|{_COMMA}")


def looks_like_date(words: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(words, _DATE)


def _bare_numbers(words: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without currency, percent signs and grouping spaces, and with a plain minus."""
    words = pc.replace_substring_regex(words, r"(\d)[ '’\x{a0}\x{202f}](\d\d\d)", r"\1\2")
    words = pc.replace_substring_regex(words, r"[ \x{a0}\x{202f}]*[$€£¥₹%][ \x{a0}]*", "")
    return pc.replace_substring_regex(words, r"^−(.*)$|^\((.*)\)$|^([\d.,]+)-$", r"-\1\2\3")


def as_numbers(table: Table, name: str) -> np.ndarray:
    """float64, with NaN where missing."""
    cells = table.columns[name]
    if is_numeric(cells):
        return np.asarray(cells.to_numpy(), dtype=np.float64)
    words = as_words(cells)
    if (table.decimal or table.usual_decimal) == ".":
        try:
            numbers = words.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass
        else:
            # 1.234 is a thousand and more in a file that has decimal commas elsewhere.
            if table.decimal or _marks(words[:100]) != {".", ","} or not pc.any(pc.match_substring(words, ".")).as_py():
                return numbers
    bare = _bare_numbers(words)
    mark = table.decimal or _decimal_mark(table, name, bare)
    fits = pc.match_substring_regex(bare, _POINT if mark == "." else _COMMA)
    _refuse_first(
        table, name, fits, "a number", "Correct it, empty it, or name the column in --categorical or --ignore"
    )
    plain = pc.replace_substring(pc.replace_substring(bare, "," if mark == "." else ".", ""), ",", ".")
    percent = pc.match_substring(words, "%").fill_null(False).to_numpy()
    return plain.cast(pa.float64()).to_numpy() / np.where(percent, 100, 1)


def _marks(bare: pa.ChunkedArray) -> set[str]:
    """The decimal marks under which every cell is a number."""
    patterns = {".": _POINT, ",": _COMMA}
    return {mark for mark in patterns if pc.all(pc.match_substring_regex(bare, patterns[mark]), min_count=0).as_py()}


def _decimal_mark(table: Table, name: str, bare: pa.ChunkedArray) -> str:
    marks = _marks(bare)
    if not marks:  # some cell is wrong either way: follow the rest, so that the message names that cell
        return max(
            ".,", key=lambda mark: pc.sum(pc.match_substring_regex(bare, _POINT if mark == "." else _COMMA)).as_py()
        )
    marked = pc.index(pc.match_substring_regex(bare, "[.,]"), True).as_py()
    if len(marks) == 1 or marked < 0:
        return max(marks)
    others = (
        _marks(_bare_numbers(as_words(cells[:1000]))) for cells in table.columns.values() if not is_numeric(cells)
    )
    evidence = {mark for marks in others if len(marks) == 1 for mark in marks}
    if len(evidence) == 1:
        return evidence.pop()
    if table.usual_decimal and not pc.any(pc.match_substring(bare, ",")).as_py():
        return table.usual_decimal
    raise InputError(
        f"{table.where(name, marked)}: the mark in {bare[marked].as_py()!r} may stand before decimals or between "
        "thousands. Name the decimal mark with --decimal . or --decimal ,"
    )


def as_booleans(table: Table, name: str) -> np.ndarray:
    """1, 0, or NaN for anything else, which is like an unseen category."""
    words = as_words(table.columns[name])
    true, false = (
        pc.is_in(words, pa.array(spellings)).to_numpy() for spellings in ([*TRUE, "1", "1.0"], [*FALSE, "0", "0.0"])
    )
    return np.where(true | false, true, np.nan)


def as_days(table: Table, name: str) -> np.ndarray:
    """Days since 1970 in UTC, with NaN where missing."""
    if pa.types.is_timestamp((cells := table.columns[name]).type):
        return (cells.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    words = as_words(cells)
    encoded = pc.utf8_upper(words).combine_chunks().dictionary_encode()
    text = encoded.dictionary.to_pandas()
    days = _parsed_days(text, "ISO8601", False)
    if np.isnan(days).any():
        dated = looks_like_date(pc.utf8_lower(encoded.dictionary)).to_numpy(zero_copy_only=False)
        year_first, day_first = text.str.match(r"\d{4}").to_numpy(), _is_day_first(table, name)
        for spelling in (None, "mixed"):  # the first cell's spelling, which is fast, and then any
            for chosen, order in ((year_first, False), (~year_first, day_first)):
                left = chosen & dated & np.isnan(days)
                days[left] = _parsed_days(text[left], spelling, order)
    values = np.append(days, np.nan)[encoded.indices.fill_null(-1).to_numpy()]
    fits = pa.chunked_array([~np.isnan(values) | pc.is_null(words).to_numpy()])
    _refuse_first(table, name, fits, "a date", "Write it as YYYY-MM-DD, empty it, or name the column in --ignore")
    return values


def _parsed_days(text: pd.Series, spelling: str | None, day_first: bool) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        parsed = pd.to_datetime(text.to_numpy(), format=spelling, dayfirst=day_first, utc=True, errors="coerce")
    return (parsed.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _date_parts(cells: pa.ChunkedArray) -> pd.DataFrame:
    parts = as_text(cells).unique().to_pandas().str.extract(_DAY_AND_MONTH).dropna()
    return parts.set_axis(["first", "mark", "second"], axis=1).astype({"first": int, "second": int})


def _date_orders(parts: pd.DataFrame) -> set[str]:
    """The orders that these dates prove."""
    proofs = {"day": (parts["first"] > 12).any(), "month": (parts["second"] > 12).any()}
    return {order for order, proved in proofs.items() if proved}


def _is_day_first(table: Table, name: str) -> bool:
    parts = _date_parts(table.columns[name])
    orders = _date_orders(parts) | ({table.date_order} if table.date_order else set())
    if len(orders) == 2:
        raise InputError(
            f"{table.origin}, column {name!r}: the dates do not all fit one order of day and month. "
            "Write them as YYYY-MM-DD."
        )
    if orders:
        return "day" in orders
    if (parts["first"] == parts["second"]).all() or (parts["mark"] == ".").all():  # 01.02.2024 is day first everywhere
        return True
    others = (as_words(cells[:1000]) for cells in table.columns.values() if not is_numeric(cells))
    orders = {order for words in others for order in _date_orders(_date_parts(words.filter(looks_like_date(words))))}
    if len(orders) == 1:
        return "day" in orders
    raise InputError(
        f"{table.origin}, column {name!r}: the dates are ambiguous, as either the day or the month may come first. "
        "Pass --date-order day or --date-order month, or write them as YYYY-MM-DD."
    )


def _refuse_first(table: Table, name: str, fits: pa.ChunkedArray, expected: str, remedy: str) -> None:
    row = pc.index(fits, False).as_py()
    if row >= 0:
        raise InputError(f"{table.where(name, row)}: {table.columns[name][row].as_py()!r} is not {expected}. {remedy}.")
