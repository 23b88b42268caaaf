"""Finding the source and the target in one table."""

import warnings
from dataclasses import replace

import numpy as np

from acclimate.readers.cells import as_categories, as_text
from acclimate.readers.data import Data, Table, name_key
from acclimate.readers.domains import Named
from acclimate.readers.labels import as_labels, has_label
from acclimate.readers.layout import Layout
from acclimate.runtime.errors import InputError, listed

MOST_DOMAINS = 50


def by_column(origin: str, data: Data, column: str) -> dict[str, Data]:
    """The rows of each value of a column, which is then no feature. Rows keep their numbers as ids."""
    table = data.inputs
    if not isinstance(table, Table):
        raise InputError(f"{origin} is not a table, so it has no column {column!r}.")
    cells = table.columns[table.require([column])[0]]
    codes, written = as_categories(cells)[1], as_text(cells)
    labels = None if data.labels is None else as_labels(data.labels, len(table), origin)
    data = replace(data, inputs=table.without([column]), labels=labels, ids=data.row_names)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {written[rows[0]].as_py(): data.subset(rows) for rows in groups}


def domains_by_column(origin: str, data: Data, column: str) -> dict[str, Data]:
    parts = by_column(origin, data, column)
    if len(parts) > MOST_DOMAINS:
        raise InputError(f"The column {column!r} has {len(parts):,} values, and the limit is {MOST_DOMAINS} domains.")
    return parts


def split_off_domain(origin: str, data: Data, column: str, value: str | None) -> tuple[list[Named], Data | None]:
    """Each other value's rows as a source, and this value's as the target."""
    parts = domains_by_column(origin, data, column)
    found = next((name for name in parts if value is not None and name_key(name) == name_key(str(value))), None)
    if value is not None and (found is None or len(parts) == 1):
        raise InputError(f"The column {column!r} must hold {value!r} and some other value. It has {listed(parts, 12)}.")
    target = None if found is None else replace(parts.pop(found), labels=None)
    return [(f"{origin} ({column} {name})", part) for name, part in parts.items()], target


def has_unlabelled(origin: str, data: Data, label: str | None) -> bool:
    """Whether some rows have a label, and some do not."""
    if data.labels is None and not (label and isinstance(data.inputs, Table)):
        return False
    with warnings.catch_warnings(action="ignore"):  # reading them again will warn
        return len(set(has_label(Layout(label).labels_of(data, origin)))) == 2


def split_off_unlabelled(origin: str, data: Data, label: str | None) -> tuple[Data, Data]:
    """The rows that have a label, and the others."""
    if data.labels is None and not label:
        raise InputError("Give a --target, or name the --label column, whose empty rows are then the target.")
    known = has_label(Layout(label).labels_of(data, origin))
    if known.all():
        raise InputError(f"Every row of {origin} has a label. Give a --target, or --domain with --target-domain.")
    labels = None if data.labels is None else as_labels(data.labels, len(known), origin)
    data = replace(data, labels=labels, ids=data.row_names)
    return data.subset(np.flatnonzero(known)), replace(data.subset(np.flatnonzero(~known)), labels=None)
