"""Labels: kept as written, and matched by name."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from acclimate.readers.cells import FALSE, TRUE
from acclimate.runtime.errors import MAX_CLASSES, InputError, listed

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NOT_A_NUMBER = [
    "",
    "nan",
    "NaN",
    "<NA>",
    *(sign + word for sign in ("", "-", "+") for word in ("inf", "Inf", "Infinity")),
]


def labels_from_text(cells: Sequence[str | None] | np.ndarray) -> np.ndarray:
    """Integers where every label is one and would be written back the same, so `01` and `NA` stay text.

    An empty cell, NaN and infinity are missing labels. They come back as None.
    """
    codes, names = pd.factorize(np.asarray(cells, dtype=object))
    written = [unicodedata.normalize("NFC", name).strip() for name in names]
    values: list[Any] = [None if name in _NOT_A_NUMBER else name for name in written]
    if all(value is None or _PLAIN_INTEGER.fullmatch(value) for value in values):
        values = [value if value is None else int(value) for value in values]
    if None in values or (codes < 0).any():
        return np.array([*values, None], dtype=object)[codes]
    return np.array(values)[codes]


def merge_spellings(parts: list[np.ndarray]) -> tuple[np.ndarray, dict[str, str]]:
    """All parts' labels, with one spelling for each class, its commonest; and the spellings that changed.

    In a short code such as `a` or `Aa`, case may mean something, unless no part has both spellings.
    """
    labels = np.concatenate(parts, dtype=None if len({part.dtype.kind for part in parts}) == 1 else object)
    counts = pd.Series(labels).value_counts().to_dict() if labels.dtype.kind in "OU" else {}
    if not any(isinstance(name, str) for name in counts):
        return labels, {}
    used = [set(map(str, pd.unique(part))) for part in parts]
    usual: dict[str, str] = {}
    changes = {}
    for name in sorted(map(str, counts), key=lambda name: not _PLAIN_INTEGER.fullmatch(name)):
        first = usual.setdefault(key := _loose_name(name), name)
        is_code = 0 < sum(map(str.isalpha, key)) <= 2 and key not in (*TRUE, *FALSE, "ok")
        is_code |= len(key) == 1 and key.isalpha() and len(counts) > 4  # y and Y among other letters
        if first != name and not (is_code and any({first, name} <= names for names in used)):
            changes[name] = first
    if not changes and all(isinstance(name, str) for name in counts):
        return labels, {}
    codes, names = pd.factorize(labels)
    return labels_from_text([changes.get(str(name), str(name)) for name in names])[codes], changes


def as_labels(y: Any, n_rows: int, origin: str) -> np.ndarray:
    """One label a row, as an array."""
    keep_missing = isinstance(y, list | tuple | pd.Series) and pd.Series(y).hasnans
    labels = np.asarray(y, dtype=object if keep_missing else None)
    if np.ma.is_masked(y):
        labels = np.where(y.mask, np.array(None), labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=2)
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        raise InputError(
            f"{origin} has {n_rows:,} rows and needs one label for each, not labels of shape {labels.shape}."
        )
    return labels.astype(str) if labels.dtype.kind == "S" else labels


def has_label(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "biuf":
        return np.isfinite(labels)
    codes, names = pd.factorize(labels)
    return np.array([*(str(name).strip() not in _NOT_A_NUMBER for name in names), False])[codes]


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, of the labels' own type, and each row's index among them."""
    codes, distinct = pd.factorize(labels)
    classes = np.array(distinct.tolist()) if labels.dtype == object else distinct
    if classes.dtype.kind not in "biufU":
        raise InputError(
            f"Unknown label type: labels must be strings, integers or booleans, not {listed(distinct, 3)}."
        )
    classes, positions = np.unique(classes, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"The source has only one class, {listed(classes)}, and a classifier needs at least two.")
    if _is_continuous(classes, len(labels)):
        raise InputError(
            f"The label looks continuous, with {len(classes):,} values such as {listed(classes, 3)}. "
            "Use --task regression or AdaptiveRegressor, or group the values into classes."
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


def guess_task(labels: np.ndarray, name: str) -> str:
    """ "classification" or "regression". `name` says whose labels they are, where they could be either."""
    counts = pd.Series(labels).value_counts()
    values = pd.to_numeric(counts.index.astype(str).str.replace(r"[,$€£%]|(?<=\d) ", "", regex=True), errors="coerce")
    if len(counts) <= 10 or (values.isna() & ~counts.index.astype(str).str.fullmatch(r"NA|N/A|n/a|\?|-")).any():
        return "classification"
    if counts.index.astype(str).str.contains(r"[.,]\d*[1-9]").any():
        if len(counts) > 20 or len(counts) > len(labels) / 2:
            return "regression"
    elif counts.min() >= max(2, counts.median() / 4) and (
        len(counts) <= 20 or (values.min() <= 1 and values.max() <= len(counts))
    ):
        return "classification"  # numbered classes are all fairly common, and a measurement has rare extremes
    elif len(counts) > 100 and values.max() - values.min() > 1.2 * len(counts):
        return "regression"
    raise InputError(
        f"{name} has {len(counts):,} values from {values.min():g} to {values.max():g}, which could be classes or "
        "amounts. Say which with --task classification or --task regression."
    )


def match_labels(labels: np.ndarray, classes: np.ndarray, *, may_be_new: bool = False) -> np.ndarray:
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
    if min(indices) >= len(classes) and not may_be_new:
        raise InputError(f"None of the labels ({listed(distinct)}) is a class of the model ({listed(classes)}).")
    return np.array(indices)[codes]


def with_new_classes(labels: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`classes` followed by any that only these labels name, and each label's index among them all."""
    labels = merge_spellings([labels])[0]
    indices = match_labels(labels, classes, may_be_new=len(set(labels)) == 1)
    new = indices >= len(classes)
    _, first, position = np.unique(indices[new], return_index=True, return_inverse=True)
    indices[new] = len(classes) + position
    return np.array([*classes.tolist(), *labels[new][first].tolist()]) if new.any() else classes, indices


def _loose_name(name: str) -> str:
    name = re.sub(r"^'(?=[-+=@])", "", name)  # the apostrophe that our own files put before a formula
    return (
        re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", " ".join(name.split())))
        .casefold()
        .removesuffix(".")
    )
