"""Reading what an estimator is given, under its options."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from acclimate.readers import read
from acclimate.readers.data import Data, Table, TableOptions
from acclimate.readers.domains import Domains, Layout, gather_domains, split_by_domain

Labelled = tuple[Any, Any]
"""Inputs, and their labels or None where the inputs carry them."""


def table_options(asked: Mapping[str, Any]) -> TableOptions:
    """`asked` holds an estimator's parameters."""
    lists = {
        name: [asked[name]] if isinstance(asked[name], str) else asked[name] or ()
        for name in ("ignore", "text", "categorical")
    }
    return TableOptions(
        **lists, **{name: asked[name] for name in ("label", "id_column", "encoding", "decimal", "date_order")}
    )


def read_domains(
    options: TableOptions,
    sources: Sequence[Labelled],
    target: Any,
    labelled_target: Labelled | None = None,
    domains: Any = None,
) -> Domains:
    """`domains` names each row's domain, where one source holds several."""
    named = [part for X, y in sources for part in split_by_domain(*_labelled(X, y, "X", options), domains)]
    anchors = labelled_target and _labelled(*labelled_target, "X_labelled", options)
    first = named[0][1].inputs
    options = replace(options, expected=list(first.columns) if isinstance(first, Table) else ())
    unlabelled = None if target is None else read(target, "X_target", options, labelled=False)
    return gather_domains(named, unlabelled, anchors, options, getattr(sources[0][1], "name", None))


def read_batch(options: TableOptions, layout: Layout, X: Any) -> Data:
    """New rows for a fitted model."""
    return layout.apply(read(X, "X", replace(options, expected=list(layout.roles)), labelled=False))


def read_labelled_batch(options: TableOptions, layout: Layout, X: Any, y: Any) -> Data:
    origin, data = _labelled(X, y, "X", options)
    return replace(layout, label=options.label or layout.label).labelled(data, origin)


def _labelled(X: Any, y: Any, name: str, options: TableOptions) -> tuple[str, Data]:
    data = read(X, name, options, labelled=y is None)
    return str(X) if isinstance(X, str | os.PathLike) else name, data if y is None else replace(data, labels=y)
