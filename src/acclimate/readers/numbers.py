"""Reading cells as numbers, with the marks, units and limits that people write."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acclimate.readers.cells import OTHER_ROLES, as_written, is_numeric, refuse_first, text_samples
from acclimate.readers.data import Habits, Table, name_key
from acclimate.readers.typed import is_mixed
from acclimate.runtime.errors import InputError

_EXPONENT = r"(e[-+]?\d+)?"
_POINT = rf"^[-+]?(((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}|inf|infinity)$"
_COMMA = rf"^[-+]?(((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}|inf|infinity)$"
_UNIT = r"[%°\pL][%°²³/·\pL]*[23]?\.?"
_WITH_UNIT = rf"^(?P<number>[^\pL]*\d(?:e[-+]?\d+)?)[ \x{{a0}}\x{{202f}}]*(?P<unit>(?:{_UNIT})?)$"
_CURRENCY = r"[$€£¥₹]|\b(usd|eur|gbp|chf|jpy|cad|aud|inr|cny)\b"


def looks_like_number(words: pa.ChunkedArray) -> pa.ChunkedArray:
    """With or without a unit, or a < or > in front."""
    return pc.match_substring_regex(split_units(words)[0], f"{_POINT}|{_COMMA}")


def split_units(words: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Each cell without currency, grouping spaces, a limit's sign or its unit; and that unit, or ""."""
    if pc.all(pc.match_substring_regex(words, r"^-?[\d.,]*\d$|^[a-z]\w*$"), min_count=0).as_py():  # the quick way
        return words, pa.chunked_array([pa.repeat("", len(words))])
    words = pc.if_else(pc.match_substring_regex(words, r"[\x{ff10}-\x{ff19}]"), pc.utf8_normalize(words, "NFKC"), words)
    words = pc.replace_substring_regex(words, r"(\d)[ '’\x{a0}\x{202f}](\d\d\d)", r"\1\2")
    words = pc.replace_substring_regex(words, rf"[ \x{{a0}}\x{{202f}}]*({_CURRENCY})[ \x{{a0}}]*|^[<>≤≥~=']+ *", "")
    words = pc.replace_substring_regex(words, r"^−(.*)$|^\((.*)\)$|^([\d.,]+)-$", r"-\1\2\3")
    number, unit = pc.extract_regex(words, _WITH_UNIT).flatten()
    return pc.coalesce(number, words), unit.fill_null("")


def units_of(words: pa.ChunkedArray) -> list[str]:
    return sorted(filter(None, split_units(words)[1].unique().to_pylist()))


def as_numbers(table: Table, name: str) -> np.ndarray:
    """float64, with NaN where missing. A value beyond a limit, such as <5, is taken to be at it."""
    cells = table.columns[name]
    if is_numeric(cells):
        return _on_the_sources_scale(table, name, np.asarray(cells.to_numpy(), dtype=np.float64), False)
    words, typed = as_written(cells), cells.flatten()[1].to_numpy() if is_mixed(cells) else np.nan
    numbers, percent = _plain_numbers(table, words), np.zeros(len(cells), bool)
    if numbers is None:
        bare, units = split_units(words)
        mark = table.decimal or _decimal_mark(table, name, bare)
        fits = pc.match_substring_regex(bare, _POINT if mark == "." else _COMMA)
        refuse_first(table, name, fits, "a number", f"Correct it, empty it, {OTHER_ROLES}")
        _check_units(table, name, units)
        plain = pc.replace_substring(pc.replace_substring(bare, "," if mark == "." else ".", ""), ",", ".")
        numbers, percent = plain.cast(pa.float64()).to_numpy(), pc.equal(units, "%").to_numpy()
    return _on_the_sources_scale(table, name, np.where(np.isnan(typed), numbers, typed), percent)


def _plain_numbers(table: Table, words: pa.ChunkedArray) -> np.ndarray | None:
    """The quick way, for cells with nothing but digits and a sure decimal point."""
    try:
        numbers = words.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if table.decimal == "." or not pc.any(pc.match_substring(words, "."), min_count=0).as_py():
        return numbers
    # 1.234 is a thousand and more in a file that has decimal commas elsewhere.
    return numbers if table.decimal is None and "," not in _marks(words[:100]) else None


def _check_units(table: Table, name: str, units: pa.ChunkedArray) -> None:
    """A column has one unit: the source's, or else one that its name gives."""
    found = [unit for unit in units.unique().to_pylist() if unit]
    usual = table.habits.units.get(name, "") if table.habits else next(iter(found), "")
    for unit in found:
        named = re.search(rf"(?<![a-z]){re.escape(unit)}(?![a-z/])", name_key(name))
        if unit != usual and (usual or not (named or unit == "%")):
            expected = (
                f"in {usual!r}, as this column's other numbers are" if usual else "a bare number, as in the source"
            )
            refuse_first(table, name, pc.not_equal(units, unit), expected, f"Convert it, {OTHER_ROLES}")


def _on_the_sources_scale(table: Table, name: str, numbers: np.ndarray, percent: np.ndarray | bool) -> np.ndarray:
    habits = table.habits
    signs_gone = habits and habits.units.get(name) == "%" and name in habits.fractions and not np.any(percent)
    if signs_gone and np.mean(np.abs(numbers) > 1.5) > 0.5 * np.mean(~np.isnan(numbers)):
        raise InputError(
            f"{table.origin}, column {name!r}: the source had percent signs, so 45% is 0.45, but these numbers "
            "look like percentages without them. Add the signs, or divide by 100."
        )
    if np.any(percent) and (habits is None or name in habits.fractions or habits.units.get(name) == "%"):
        return numbers / np.where(percent, 100, 1)
    return numbers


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
    habits = table.habits or Habits()
    if mark := proven_decimal(table) or (habits.separator == table.separator and habits.decimal):
        return mark
    if table.separator != ";" and habits.decimal != "," and not pc.any(pc.match_substring(bare, ",")).as_py():
        return "."
    raise InputError(
        f"{table.where(name, marked)}: the mark in {bare[marked].as_py()!r} may stand before decimals or between "
        "thousands. Name the decimal mark with --decimal . or --decimal ,"
    )


def proven_decimal(table: Table) -> str | None:
    """The mark that some column of the table needs, if none needs the other."""
    if "decimal" not in table.proofs:
        marked = (words for words in text_samples(table) if pc.any(pc.match_substring_regex(words, r"[.,]\d")).as_py())
        found = [marks for words in marked if len(marks := _marks(split_units(words)[0])) == 1]
        table.proofs["decimal"] = max(found[0]) if found and all(marks == found[0] for marks in found) else None
    return table.proofs["decimal"]
