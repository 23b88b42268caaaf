"""Deciding what each column of the source table is."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acclimate.readers import cells
from acclimate.readers.data import Table, TableOptions, name_key, spread
from acclimate.readers.folders import base_of, is_image_name
from acclimate.runtime.errors import InputError, listed

FEATURE_ROLES = ("number", "boolean", "date", "category", "text")
_SAMPLE = 2000
_ID_NAME = re.compile(r"(^|[ .-])(id|uuid|guid)$|^id[ .-]")
_INDEX_NAME = re.compile(r"unnamed: \d+|index|idx|level 0|row( ?(no|num|number|name|names))?|#|no\.|nr\.?")


def column_roles(table: Table, options: TableOptions) -> dict[str, str]:
    """Each column's role: one of `FEATURE_ROLES`, or "image", "id", "row number", "empty" or "ignored"."""
    if table.bare_text:
        return dict.fromkeys(table.columns, "text")
    told = {
        "text": options.text,
        "category": options.categorical,
        "ignored": options.ignore,
        "id": [options.id_column] if options.id_column and table.find(options.id_column) else [],
    }
    given = {name: role for role, names in told.items() for name in table.require(names)}
    roles = {name: given.get(name) or _role(table, name) for name in table.columns}
    images = [name for name, role in roles.items() if role == "image"]
    if len(images) > 1:
        raise InputError(f"{table.origin} has images in the columns {listed(images)}. Name all but one in --ignore.")
    if images:
        return {name: "ignored" if role in FEATURE_ROLES else role for name, role in roles.items()}
    if not any(role in FEATURE_ROLES for role in roles.values()):
        raise InputError(
            f"{table.origin} has no column to learn from ({describe_roles(roles)}). "
            "Name one in --text or --categorical."
        )
    return roles


def carried_id(table: Table, roles: dict[str, str], options: TableOptions) -> str:
    """The column that names the rows in the predictions, for any table that has it."""
    if options.id_column:
        return options.id_column
    named = [name for name in roles if roles[name] == "id" and _is_id_name(name)]
    unique = [name for name in named if len(table.columns[name].unique()) == len(table)]
    return min(unique, key=lambda name: name_key(name) != "id", default="id")


def is_bookkeeping(table: Table, name: str) -> bool:
    """Whether a column could be neither a feature nor the label."""
    return _role(table, name) in ("id", "row number", "empty", "image")


def describe_roles(roles: dict[str, str]) -> str:
    groups = {role: [name for name in roles if roles[name] == role] for role in roles.values()}
    return "; ".join(
        f"{role}: {listed(names, 30 if role != 'number' else 12)}" + (f" ({len(names)})" if len(names) > 12 else "")
        for role, names in groups.items()
    )


def _is_id_name(name: str) -> bool:
    return _ID_NAME.search(name_key(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name))) is not None


def _role(table: Table, name: str) -> str:
    column = table.columns[name]
    words = cells.as_words(column.take(spread(len(table), _SAMPLE))).drop_null()
    if len(words) < 50 and len(table) > _SAMPLE:  # a sparse column
        words = cells.as_words(column).drop_null()[:_SAMPLE]
    if not len(words):
        return "empty"
    distinct = words.unique().to_pylist()
    mostly_distinct = len(distinct) > 0.9 * len(words)
    if all(map(is_image_name, distinct)) and _images_exist(table, name):
        return "image"
    if name_key(name) == "id" or (_is_id_name(name) and (len(distinct) > 20 or mostly_distinct)):
        return "id"
    if _INDEX_NAME.fullmatch(name_key(name)) and mostly_distinct and all(word.isdigit() for word in distinct):
        return "row number"
    if set(distinct) <= {*cells.TRUE, *cells.FALSE} and len({word in cells.TRUE for word in distinct}) == 2:
        return "boolean"
    if pc.mean(cells.looks_like_date(words)).as_py() >= 0.8:
        return "date"

    number_share = pc.mean(cells.looks_like_number(words)).as_py()
    # A few stray words among many numbers are typing errors, which reading the column will name.
    is_number = number_share == 1 or (number_share >= 0.8 and len(distinct) > 10)
    is_code = _is_id_name(name) or any(re.fullmatch(r"0\d+", word) for word in distinct)
    if is_number and not is_code:
        whole = all(re.fullmatch(r"\d+([.,]0+)?", word) for word in distinct)
        return "row number" if whole and mostly_distinct and _counts_rows(table, name) else "number"
    if _is_prose(words, len(distinct), alone=len(table.columns) == 1):
        return "text"
    return "id" if mostly_distinct and len(words) >= 20 else "category"


def _images_exist(table: Table, name: str) -> bool:
    """File names that lead nowhere, beside other columns, only name the rows."""
    first = next(cell for cell in cells.as_text(table.columns[name]).to_pylist() if cell).replace("\\", "/")
    return len(table.columns) <= 2 or "/" in first or base_of(first, table.folder) is not None


def _counts_rows(table: Table, name: str) -> bool:
    """Whole numbers that never repeat, and either keep rising or leave almost no gaps."""
    values = cells.as_numbers(table, name)
    if len(values) < 10 or np.isnan(values).any() or len(np.unique(values)) < len(values):
        return False
    return bool((np.diff(values) > 0).all() or np.ptp(values) < 1.5 * len(values))


def _is_prose(words: pa.ChunkedArray, n_distinct: int, *, alone: bool) -> bool:
    n_words = pc.mean(pc.count_substring_regex(words, r"\S+")).as_py()
    # Chinese, Japanese and Thai put no spaces between words.
    n_unspaced = pc.mean(pc.count_substring_regex(words, r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")).as_py()
    length = n_words + n_unspaced / 2
    varied = n_distinct > min(len(words) / 2, 100)
    return bool((length >= 3 and varied) or (length >= 6 and n_distinct > 5) or (length >= 2 and alone))
