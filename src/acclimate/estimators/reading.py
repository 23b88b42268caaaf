"""Reading what an estimator is given, under its options."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from acclimate.readers import read
from acclimate.readers.data import Data, Table, TableOptions
from acclimate.readers.domains import Domains, Named, gather_domains, split_by_domain, with_anchors
from acclimate.readers.labels import as_labels, has_label
from acclimate.readers.layout import Layout
from acclimate.readers.one_file import has_unlabelled, split_off_domain, split_off_unlabelled
from acclimate.runtime.errors import InputError
from acclimate.storage.sheets import Sheet, is_sheet, read_sheet

Labelled = tuple[Any, Any]
"""Inputs, and their labels or None where the inputs carry them."""
UNLABELLED_ROWS = "the rows without a label"


class Target:
    """Keeps `X_target` whole under cross-validation, which slices any fit parameter that is as long as `X`.

    >>> cross_val_score(AdaptiveClassifier(), X, y, params={"X_target": Target(X_new)})
    """

    def __init__(self, inputs: Any) -> None:
        self.inputs = inputs


def table_options(asked: Mapping[str, Any]) -> TableOptions:
    """`asked` holds an estimator's parameters."""
    options = {field.name: asked[field.name] for field in fields(TableOptions) if field.name in asked}
    for name in ("ignore", "text", "categorical", "sheet"):
        options[name] = [options[name]] if isinstance(options[name], str) else options[name] or ()
    return TableOptions(**options)


def read_domains(
    options: TableOptions,
    sources: Sequence[Labelled],
    target: Any,
    labelled_target: Labelled | None = None,
    domains: Any = None,
    *,
    target_domain: Any = None,
    task: str | None = "classification",
    sample_weight: Any = None,
) -> Domains:
    """`domains` is each source row's domain, or a column that holds them. The `target` may be `UNLABELLED_ROWS`."""
    named = [read_labelled(X, y, "X", options) for X, y in sources]
    first = named[0][1].inputs
    options = replace(options, expected=list(first.columns) if isinstance(first, Table) else ())
    if sample_weight is not None:
        origin, data = named[0]
        rows = _repeated(sample_weight, len(data.inputs))
        labels = None if data.labels is None else as_labels(data.labels, len(data.inputs), origin)
        named = [(origin, replace(data, labels=labels).subset(rows))]
        domains = domains if domains is None or isinstance(domains, str) else np.asarray(domains)[rows]

    inner = None
    if target_domain is not None and (not isinstance(domains, str) or target is not None):
        raise InputError("--target-domain goes with --domain, which names its column, and in place of --target.")
    if (target is UNLABELLED_ROWS or target_domain is not None) and len(named) > 1:
        raise InputError("With several --source files, give a --target too.")
    if target is UNLABELLED_ROWS:
        origin, data = named[0]
        data, inner = split_off_unlabelled(origin, data, options.label)
        named = [(origin, data)]
    elif target is None and target_domain is None and len(named) == 1 and has_unlabelled(*named[0], options.label):
        origin, whole = named[0]
        if domains is not None and not isinstance(domains, str):
            domains = np.asarray(domains)[has_label(Layout(options.label).labels_of(whole, origin))]
        data, inner = split_off_unlabelled(origin, whole, options.label)
        named = [(origin, data)]
    if isinstance(domains, str):
        found = [split_off_domain(origin, data, domains, target_domain) for origin, data in named]
        named, inner = [part for parts, _ in found for part in parts], inner or found[0][1]
    else:
        named = [part for origin, data in named for part in split_by_domain(origin, data, domains)]
    if inner is None and target is not None:
        inner = read(target.inputs if isinstance(target, Target) else target, "X_target", options, labelled=False)

    gathered = gather_domains(named, inner, options, task, getattr(sources[0][1], "name", None))
    if labelled_target is None:
        return gathered
    origin, given = read_labelled(*labelled_target, "X_labelled", replace(options, expected=()))
    if is_sheet(given) and gathered.target is not None:
        return with_anchors(
            gathered, labelled_rows(gathered.target, read_sheet(given, gathered.target, gathered.layout))
        )
    return with_anchors(gathered, gathered.layout.labelled(given, origin))


def read_batch(options: TableOptions, layout: Layout, X: Any) -> Data:
    """New rows for a fitted model, before its layout is applied."""
    return read(X, "X", replace(options, expected=list(layout.roles)), labelled=False)


def read_labelled(X: Any, y: Any, name: str, options: TableOptions) -> Named:
    data = read(X, name, options, labelled=y is None)
    return str(X) if isinstance(X, str | os.PathLike) else name, data if y is None else replace(data, labels=y)


def given_labels(options: TableOptions, layout: Layout, batch: Data, rows: Any, labels: Any) -> Sheet:
    """From positions and their labels, or from a file of labels alone."""
    if rows is None:
        return read_sheet(
            read(labels, "labels", replace(options, expected=["id", "label"]), labelled=False), batch, layout
        )
    rows = np.asarray(rows)
    if rows.dtype == bool and len(rows) == len(batch.inputs):
        rows = np.flatnonzero(rows)
    in_range = (
        rows.dtype.kind in "iu" and rows.ndim == 1 and len(rows) and 0 <= rows.min() <= rows.max() < len(batch.inputs)
    )
    if labels is None or not in_range or len(np.unique(rows)) < len(rows):
        raise InputError(f"rows must be distinct positions from 0 to {len(batch.inputs) - 1}, with a label for each.")
    labels = layout.labels_of(Data(rows, labels), "rows")
    if not has_label(labels).any():
        raise InputError("None of the rows has a label.")
    return Sheet(rows, labels)


def labelled_rows(batch: Data, sheet: Sheet) -> Data:
    filled = has_label(sheet.labels)
    return replace(batch.subset(sheet.rows[filled]), labels=sheet.labels[filled], notes=[])


def _repeated(weights: Any, n_rows: int) -> np.ndarray:
    """Rows in proportion to their weights. Validation keeps the copies of a row together."""
    weights = np.asarray(weights, dtype=np.float64)
    weights = np.full(n_rows, weights) if not weights.ndim else weights
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must be {n_rows:,} numbers, none of them below 0.")
    if not weights.any():
        raise InputError("sample_weight must hold at least one non-zero number: all weights are zero.")
    if (weights % 1).any() or weights.sum() > 10 * n_rows:
        weights = weights * min(1 / weights[weights > 0].min(), 4 / weights.mean())
    return np.repeat(np.arange(n_rows), np.diff(np.floor(np.cumsum(weights) + 0.5), prepend=0).astype(int))
