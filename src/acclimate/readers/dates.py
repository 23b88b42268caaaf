"""Reading cells as dates and times, in the spellings that people use."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from acclimate.readers.cells import OTHER_ROLES, as_text, as_words, is_numeric, refuse_first, text_samples
from acclimate.readers.data import Table
from acclimate.runtime.errors import InputError

_TIME = r"^(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?$"
_EXCEL_EPOCH = 25569  # 1970-01-01, as a workbook counts days
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?\.?"
_DATE = (
    rf"^([a-z]+day,? |[a-z]{{3}}, )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?"
    rf"|\d\d?[-/]\d\d?[-/](\d\d){{1,2}}|\d\d?\.\d\d?\.(\d\d){{1,2}}"
    rf"|{_DAY}[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})([t, ]+\d\d?:\d\d.*)?$"
)
_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d\d"


def looks_like_date(words: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(words, _DATE)


def looks_like_time(words: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(words, _TIME)


def proven_date_order(table: Table) -> str | None:
    samples = (words.filter(looks_like_date(words)) for words in text_samples(table))
    orders = {order for words in samples if len(words) for order in _date_orders(_date_parts(words))}
    return orders.pop() if len(orders) == 1 else None


def as_hours(table: Table, name: str) -> np.ndarray:
    """Times of day, or lengths of time, with NaN where missing. A workbook may hold them as parts of a day."""
    if is_numeric(cells := table.columns[name]):
        return 24 * np.asarray(cells.to_numpy(), dtype=np.float64)
    words = as_words(cells)
    refuse_first(table, name, looks_like_time(words), "a time", f"Write it as HH:MM, empty it, {OTHER_ROLES}")
    *parts, half = (part.to_pandas() for part in pc.extract_regex(words, _TIME).flatten())
    hour, minute, second = (pd.to_numeric(part, errors="coerce").to_numpy(float) for part in parts)
    hour = np.where(half.isin(["am", "pm"]), hour % 12 + 12 * (half == "pm"), hour)
    return np.asarray(hour + minute / 60 + np.nan_to_num(second) / 3600)


def as_days(table: Table, name: str) -> np.ndarray:
    """Days since 1970 in UTC, with NaN where missing."""
    if pa.types.is_timestamp((cells := table.columns[name]).type):
        return (cells.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    words = as_words(cells)
    encoded = pc.utf8_upper(words).combine_chunks().dictionary_encode()
    text = encoded.dictionary.to_pandas()
    serial = pd.to_numeric(text.str.replace(",", "."), errors="coerce").to_numpy(float)
    days = np.where(is_serial_date(serial), serial - _EXCEL_EPOCH, _parsed_days(text, "ISO8601", False))
    if np.isnan(days).any():
        dated = looks_like_date(pc.utf8_lower(encoded.dictionary)).to_numpy(zero_copy_only=False)
        year_first, day_first = text.str.match(r"\d{4}").to_numpy(), _is_day_first(table, name)
        for spelling in (None, "mixed"):  # the first cell's spelling, which is fast, and then any
            for chosen, order in ((year_first, False), (~year_first, day_first)):
                left = chosen & dated & np.isnan(days)
                days[left] = _parsed_days(text[left], spelling, order)
    values = np.append(days, np.nan)[encoded.indices.fill_null(-1).to_numpy()]
    fits = pa.chunked_array([~np.isnan(values) | pc.is_null(words).to_numpy()])
    refuse_first(table, name, fits, "a date", "Write it as YYYY-MM-DD, empty it, or name the column in --ignore")
    return values


def is_serial_date(numbers: np.ndarray) -> np.ndarray:
    """Whether each could be a date from 1927 to 2091, as a workbook counts them."""
    return (numbers >= 10_000) & (numbers < 70_000)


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
    if order := proven_date_order(table) or (table.habits and table.habits.date_order):
        return order == "day"
    raise InputError(
        f"{table.origin}, column {name!r}: the dates are ambiguous, as either the day or the month may come first. "
        "Pass --date-order day or --date-order month, or write them as YYYY-MM-DD."
    )
