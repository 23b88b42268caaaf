"""Labels: kept as written, and matched by name."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from acclimate.runtime.errors import MAX_CLASSES, InputError, listed

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def labels_from_text(cells: Sequence[str | None] | np.ndarray) -> np.ndarray:
    """Integers where every label is one and would be written back the same, so `01` and `NA` stay text.

    Only an empty cell is a missing label. It comes back as None.
    """
    codes, names = pd.factorize(np.asarray(cells, dtype=object))
    values: list[Any] = [unicodedata.normalize("NFC", name).strip() or None for name in names]
    if all(value is None or _PLAIN_INTEGER.fullmatch(value) for value in values):
        values = [value if value is None else int(value) for value in values]
    if None in values or (codes < 0).any():
        return np.array([*values, None], dtype=object)[codes]
    return np.array(values)[codes]


def merge_spellings(labels: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
    """Give a typed word one spelling, its commonest, and say which changed. In short codes, case may mean something."""
    usual: dict[str, str] = {}
    changes = {}
    for name in pd.Series(labels).value_counts().index:
        is_word = isinstance(name, str) and sum(map(str.isalpha, name)) > 2
        if is_word and (first := usual.setdefault(_loose_name(name), name)) != name:
            changes[name] = first
    return np.array([changes.get(label, label) for label in labels], labels.dtype) if changes else labels, changes


def as_labels(y: Any, n_rows: int, origin: str) -> np.ndarray:
    """One label a row, as an array."""
    keep_missing = isinstance(y, list | tuple | pd.Series) and pd.Series(y).hasnans
    labels = np.asarray(y, dtype=object if keep_missing else None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        raise InputError(
            f"{origin} has {n_rows:,} rows and needs one label for each, not labels of shape {labels.shape}."
        )
    return labels.astype(str) if labels.dtype.kind == "S" else labels


def has_label(labels: np.ndarray) -> np.ndarray:
    present = ~pd.isna(labels)
    if labels.dtype.kind in "OU":
        present[present] = labels[present] != ""
    return present


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, of the labels' own type, and each row's index among them."""
    codes, distinct = pd.factorize(labels)
    classes = np.array(distinct.tolist()) if labels.dtype == object else distinct
    if classes.dtype.kind not in "biufU":
        raise InputError(f"Labels must be strings, integers or booleans, not {listed(distinct, 3)}.")
    classes, positions = np.unique(classes, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"The source has only one class, {listed(classes)}, and a classifier needs at least two.")
    if _is_continuous(classes, len(labels)):
        raise InputError(
            f"The label looks continuous, with {len(classes):,} values such as {listed(classes, 3)}. "
            "acclimate is a classifier: group the values into classes first."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(f"The source has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    return classes, positions[codes]


def _is_continuous(classes: np.ndarray, n_rows: int) -> bool:
    numbers = pd.to_numeric(pd.Series(classes.astype(str)).str.replace(",", "."), errors="coerce")
    if numbers.isna().any():
        return False
    mostly_distinct = len(classes) > n_rows / 2
    if (numbers % 1 != 0).any():
        return len(classes) > 20 or mostly_distinct
    numbered_in_turn = numbers.max() - numbers.min() == len(classes) - 1
    return len(classes) > 20 and mostly_distinct and not numbered_in_turn


def match_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's index in `classes`, by name. Labels that are no class get distinct indices past the last one."""
    exact = {str(name): index for index, name in enumerate(classes)}
    # Another file may spell 1 as 1.0, or True as TRUE.
    loose = {_loose_name(name): index for name, index in exact.items()}
    if len(loose) < len(exact):
        loose = {}
    codes, distinct = pd.factorize(labels)
    indices = [
        exact.get(name, loose.get(_loose_name(name), len(classes) + position))
        for position, name in enumerate(map(str, distinct))
    ]
    if min(indices) >= len(classes):
        raise InputError(f"None of the labels ({listed(distinct)}) is a class of the model ({listed(classes)}).")
    return np.array(indices)[codes]


def _loose_name(name: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", name)).casefold().removesuffix(".")
