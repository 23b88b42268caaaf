"""Deciding what each column of the source table is."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acclimate.readers import cells, dates, numbers
from acclimate.readers.data import Table, TableOptions, name_key, spread
from acclimate.readers.media import are_paths, find_files, media_kind
from acclimate.runtime.errors import InputError, listed

FEATURE_ROLES = ("number", "boolean", "date", "time", "category", "text")
MEDIA = "image"
"""The role of a column that holds or names images or sounds."""
_SAMPLE = 2000
_ID_NAME = re.compile(r"(^|[ .-])(id|uuid|guid)$|^id[ .-]")
_INDEX_NAME = re.compile(r"unnamed: \d+|index|idx|level 0|row( ?(no|num|number|name|names))?|#|no\.|nr\.?")
_CODE_NAME = re.compile(r"zip|post|plz|code|phone|account|fips")
_PERSONAL_NAME = re.compile(
    r"^name$|(first|last|full|given|family|middle|sur|user|patient|customer|client|contact|employee) ?name|"
    r"\b(e-?mail|phone|telephone|mobile|address|street|ssn|passport|iban|mrn|dob|birth ?(date|day)?|contact|"
    r"patient|customer|client|doctor|physician|employee|owner)( (no|number|address))?$"
)
_PERSONAL_VALUE = r"[^\s@]{1,64}@[^\s@]+\.\w{2,}|^\+\d[\d ()./-]{7,}$|^\(?\d{3}\)?[ .-]\d{2,3}[ .-]\d{4}$"


def column_roles(table: Table, options: TableOptions) -> dict[str, str]:
    """Each column's role: one of `FEATURE_ROLES`, or `MEDIA`, "id", "row number", "empty" or "ignored"."""
    if table.bare_text:
        return dict.fromkeys(table.columns, "text")
    told = {
        "text": options.text,
        "category": options.categorical,
        "ignored": options.ignore,
        "id": [options.id_column] if options.id_column and table.find(options.id_column) else [],
    }
    given = {name: role for role, names in told.items() for name in table.require(names)}
    roles = {name: given.get(name) or role_of(table, name) for name in table.columns}
    if len(roles) <= 2 or not any(role in FEATURE_ROLES for role in roles.values()):
        bare_names = (name for name in roles if roles[name] in ("id", "row number") and name not in given)
        roles |= dict.fromkeys([name for name in bare_names if _names_files(table, name)][:1], MEDIA)
    media = [name for name, role in roles.items() if role == MEDIA]
    if len(media) > 1:
        raise InputError(f"{table.origin} has files in the columns {listed(media)}. Name all but one in --ignore.")
    if media:
        return {name: "ignored" if role in FEATURE_ROLES else role for name, role in roles.items()}
    if not any(role in FEATURE_ROLES for role in roles.values()):
        raise InputError(
            f"{table.origin} has no column to learn from ({describe_roles(roles)}). "
            "Name one in --text or --categorical."
        )
    return roles


def serial_dates(source: Table, roles: dict[str, str], target: Table) -> list[str]:
    """The columns that the source has as a workbook's day numbers, which only the target's dates give away."""
    written = {
        name: target.columns[found] for name in roles if roles[name] == "number" and (found := target.find(name))
    }
    dated = [
        name
        for name, column in written.items()
        if not cells.is_numeric(column) and pc.any(dates.looks_like_date(cells.as_words(column[:20]))).as_py()
    ]
    return [name for name in dated if dates.is_serial_date(np.nanmedian(numbers.as_numbers(source, name)))]


def carried_id(table: Table, preferred: str | None) -> str | None:
    """The column that names a table's rows in the predictions."""
    if found := (preferred and table.find(preferred)) or table.index or table.find("id"):
        return found
    named = [name for name in table.columns if is_id_name(name) and not cells.is_opaque(table.columns[name])]
    first = next(iter(table.columns), "")
    if first.startswith("Unnamed: ") and not pc.all(pc.utf8_is_digit(cells.as_text(table.columns[first][:20]))).as_py():
        named.append(first)  # row names
    distinct = {name: len(cells.as_text(table.columns[name]).unique()) for name in named}
    return max(named, key=lambda name: distinct[name]) if named and max(distinct.values()) > len(table) / 2 else None


def is_bookkeeping(table: Table, name: str) -> bool:
    """Whether a column could be neither a feature nor the label."""
    return role_of(table, name) in ("id", "row number", "empty", MEDIA)


def looks_personal(table: Table, name: str) -> bool:
    if _PERSONAL_NAME.search(name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))):
        return True
    words = cells.as_words(table.columns[name][:_SAMPLE]).drop_null()
    return (pc.mean(pc.match_substring_regex(words, _PERSONAL_VALUE)).as_py() or 0) > 0.2


def without_personal_values(text: str) -> str:
    return re.sub(_PERSONAL_VALUE, "…", text)


def describe_roles(roles: dict[str, str]) -> str:
    groups = {role: [name for name in roles if roles[name] == role] for role in roles.values()}
    return "; ".join(
        f"{'files' if role == MEDIA else role}: {listed(names, 30 if role != 'number' else 12)}"
        + (f" ({len(names)})" if len(names) > 12 else "")
        for role, names in groups.items()
    )


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(name_key(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name))) is not None


def role_of(table: Table, name: str) -> str:
    column, key = table.columns[name], name_key(name)
    if cells.is_opaque(column):
        if pa.types.is_struct(column.type):
            raise InputError(f"{table.origin}, column {name!r}: its lists differ in length. Pad them, or use --ignore.")
        return "id" if is_id_name(name) else MEDIA
    if name == table.index or key == "id":
        return "id" if not _holds_media(table, name, cells.as_words(column[:20]).drop_null().to_pylist()) else MEDIA
    sample = column.take(spread(len(table), _SAMPLE))
    if pa.types.is_floating(column.type) and "date" not in key and (np.nan_to_num(sample.to_numpy()) % 1).any():
        return "number"
    words = cells.as_words(sample).drop_null()
    if len(words) < 50 and len(table) > _SAMPLE:  # a sparse column
        words = cells.as_words(column).drop_null()[:_SAMPLE]
    if not len(words):
        return "empty"
    values = pa.chunked_array([words.unique()])
    distinct = values.to_pylist()
    mostly_distinct = len(distinct) > 0.9 * len(words)
    if is_id_name(name) and (len(distinct) > 20 or mostly_distinct) and not media_kind(distinct[0]):
        return "id"
    if _INDEX_NAME.fullmatch(key) and mostly_distinct and all(word.isdigit() for word in distinct):
        return "row number"
    if _holds_numbers(key, words, values) and not is_id_name(name):
        return _numeric_role(table, name, distinct, mostly_distinct)
    if _holds_media(table, name, distinct):
        return MEDIA
    if set(distinct) <= {*cells.TRUE, *cells.FALSE} and len({word in cells.TRUE for word in distinct}) == 2:
        return "boolean"
    for role, looks_like in (("date", dates.looks_like_date), ("time", dates.looks_like_time)):
        if pc.mean(looks_like(words)).as_py() >= 0.8:
            return role
    names_people = pc.mean(pc.match_substring_regex(values, f"^({_PERSONAL_VALUE})$")).as_py() > 0.5
    if names_people or (are_paths(distinct) and len(distinct) > len(words) / 2):
        return "id"
    if _is_prose(words, len(distinct), alone=len(table.columns) == 1):
        return "text"
    return "id" if mostly_distinct and len(words) >= 20 else "category"


def _holds_media(table: Table, name: str, distinct: list[str]) -> bool:
    """File names that lead nowhere, beside other columns, only name the rows."""
    if not distinct or not all(map(media_kind, distinct)):
        return False
    return len(table.columns) <= 2 or "/" in distinct[0] or "\\" in distinct[0] or _names_files(table, name)


def _names_files(table: Table, name: str) -> bool:
    return all(find_files(cells.as_text(table.columns[name][:3]).to_pylist(), table.path))


def _holds_numbers(key: str, words: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    """Stray words or units among many numbers leave it a column of numbers, and reading it will name them."""
    fits = numbers.looks_like_number(values)
    n_numbers, n_units = pc.sum(fits).as_py(), len(numbers.units_of(values.filter(fits)))
    if pc.any(pc.match_substring_regex(values, r"^0\d+$")).as_py() and (len(values) <= 20 or _CODE_NAME.search(key)):
        return False
    if n_numbers <= 10:  # few enough to be categories, with nothing lost
        limits = pc.any(pc.match_substring_regex(values, "^[<>≤≥]")).as_py()
        return bool(n_numbers == len(values) and n_units <= 1 and not limits)
    return n_units <= 5 and (
        len(values) - n_numbers <= 5 or pc.mean(pc.is_in(words, values.filter(fits).combine_chunks())).as_py() >= 0.8
    )


def _numeric_role(table: Table, name: str, distinct: list[str], mostly_distinct: bool) -> str:
    is_whole = mostly_distinct and all(re.fullmatch(r"\d+([.,]0+)?", word) for word in distinct)
    dated = re.search(r"\bdate\b|datum|fecha", name_key(name))
    if not (is_whole or dated):
        return "number"
    values = numbers.as_numbers(table, name)
    if dated and dates.is_serial_date(values[~np.isnan(values)]).all():
        return "date"
    # Only numbers that never repeat and leave almost no gaps count rows. A sorted measurement leaves many.
    counts_rows = is_whole and 10 <= len(values) == len(np.unique(values)) and np.ptp(values) < 1.2 * len(values)
    return "row number" if counts_rows else "number"


def _is_prose(words: pa.ChunkedArray, n_distinct: int, *, alone: bool) -> bool:
    n_words = pc.mean(pc.count_substring_regex(words, r"\S+")).as_py()
    # Chinese, Japanese and Thai put no spaces between words.
    n_unspaced = pc.mean(pc.count_substring_regex(words, r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")).as_py()
    length = n_words + n_unspaced / 2
    varied = n_distinct > min(len(words) / 2, 100)
    return bool((length >= 3 and varied) or (length >= 6 and n_distinct > 5) or (length >= 2 and alone))
