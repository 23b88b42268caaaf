"""Bringing the source and the target together: which column is the label, and which hold the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from acclimate.readers.cells import as_text
from acclimate.readers.columns import FEATURE_ROLES, carried_id, column_roles, describe_roles, is_bookkeeping
from acclimate.readers.data import Data, Inputs, Table, TableOptions, kind_of, name_key
from acclimate.readers.folders import locate_images
from acclimate.readers.labels import (
    as_labels,
    encode_labels,
    has_label,
    labels_from_text,
    match_labels,
    merge_spellings,
)
from acclimate.runtime.errors import InputError, listed


@dataclass(frozen=True)
class Layout:
    """What `fit` took a table's columns to be. It is saved, so that later tables are read the same way."""

    label: str | None = None
    id_column: str | None = None
    roles: dict[str, str] = field(default_factory=dict)

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def apply(self, data: Data) -> Data:
        """Take a table's ids, and keep only its input columns, under the source's names."""
        table = data.inputs
        if not self.roles or not isinstance(table, Table):
            return data
        names = self.named("image", *FEATURE_ROLES)
        found = list(table.columns) if table.bare_text and len(names) == 1 else table.require(names)
        id_column = self.id_column and table.find(self.id_column)
        ids = as_text(table.columns[id_column]).to_pylist() if id_column else None
        if self.named("image"):
            paths = as_text(table.columns[found[0]]).to_pylist()
            return replace(data, inputs=locate_images(paths, table.folder, table.origin), ids=ids or paths)
        columns = {name: table.columns[match] for name, match in zip(names, found, strict=True)}
        return replace(data, inputs=replace(table, columns=columns), ids=ids)

    def labelled(self, data: Data, origin: str) -> Data:
        """The rows that have a label, with their labels."""
        if data.labels is None and isinstance(data.inputs, Table) and self.label:
            cells = as_text(data.inputs.columns[data.inputs.require([self.label])[0]])
            written, changes = merge_spellings(labels_from_text(cells.to_numpy()))
            notes = [f"Took the label {other!r} in {origin} to be {usual!r}." for other, usual in changes.items()]
            data = replace(data, labels=written, notes=[*data.notes, *notes])
        if data.labels is None:
            raise InputError(
                f"{origin} has no labels. Give class folders, a `path label` list, an .npz with y, a table with "
                "--label, or y in Python."
            )
        labels = as_labels(data.labels, len(data.inputs), origin)
        rows = np.flatnonzero(has_label(labels))
        if not len(rows):
            raise InputError(f"No row of {origin} has a label.")
        if len(rows) == len(labels):
            return replace(self.apply(data), labels=labels)
        note = f"Left out {len(labels) - len(rows):,} of the {len(labels):,} rows of {origin}: they have no label."
        return self.apply(Data(data.inputs[rows], labels[rows], None, [*data.notes, note]))


@dataclass(frozen=True)
class Domains:
    """Everything that training may use. The target has no labels here."""

    sources: list[Inputs]
    labels: list[np.ndarray]
    """Class indices, for each of `sources`."""
    classes: np.ndarray
    target: Data | None
    anchors: tuple[Inputs, np.ndarray] | None
    """Rows of the target that the user gave as labelled, and their class indices."""
    layout: Layout
    notes: list[str]


def split_by_domain(origin: str, data: Data, domains: Any) -> list[tuple[str, Data]]:
    """One named source for each distinct value in `domains`."""
    if domains is None:
        return [(origin, data)]
    codes, names = pd.factorize(as_labels(domains, len(data.inputs), origin), use_na_sentinel=False)
    labels = None if data.labels is None else as_labels(data.labels, len(codes), origin)
    groups = [np.flatnonzero(codes == code) for code in range(len(names))]
    return [
        (f"{origin} (domain {name})", Data(data.inputs[rows], None if labels is None else labels[rows]))
        for name, rows in zip(names, groups, strict=True)
    ]


def gather_domains(
    sources: Sequence[tuple[str, Data]],
    target: Data | None,
    anchors: tuple[str, Data] | None,
    options: TableOptions,
    y_name: object = None,
) -> Domains:
    """Check that named, labelled sources and a target belong together, and number the classes.

    `y_name` is the name of labels that were given apart. A column of that name holds them too, and is no feature.
    """
    layout = _find_layout(sources[0][1], target.inputs if target else None, options, y_name)
    labelled = [layout.labelled(data, origin) for origin, data in [*sources, *filter(None, [anchors])]]
    target = target and replace(layout.apply(target), labels=None)
    everything = [*labelled, *filter(None, [target])]
    first, *others = (kind_of(data.inputs) for data in everything)
    if other := next((kind for kind in others if kind != first), None):
        raise InputError(f"The source is {first} input, but another domain is {other} input. Give one kind for all.")

    inputs, labels = [data.inputs for data in labelled], [data.labels for data in labelled if data.labels is not None]
    anchor_labels = labels.pop() if anchors else None
    same_type = len({part.dtype.kind for part in labels}) == 1
    classes, indices = encode_labels(np.concatenate(labels, dtype=None if same_type else object))
    known = None if anchor_labels is None else (inputs.pop(), _known_labels(anchor_labels, classes))

    notes = [note for data in everything for note in data.notes]
    if layout.roles:
        notes.append(f"Columns: {describe_roles(({layout.label: 'label'} if layout.label else {}) | layout.roles)}.")
    per_source = np.split(indices, np.cumsum([len(part) for part in labels])[:-1])
    return Domains(inputs, per_source, classes, target, known, layout, notes)


def _known_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    indices = match_labels(labels, classes)
    if (unknown := indices >= len(classes)).any():
        raise InputError(
            f"The labelled target has classes that the source lacks: {listed(pd.unique(labels[unknown]))}."
        )
    return indices


def _find_layout(source: Data, target: Inputs | None, options: TableOptions, y_name: object) -> Layout:
    table = source.inputs
    if not isinstance(table, Table):
        return Layout()
    if source.labels is None:
        label: str | None = (
            table.require([options.label])[0] if options.label else _only_missing_column(table, target, options)
        )
    else:
        label = options.label or (y_name if isinstance(y_name, str) and not table.bare_text else None)
    table = table.without([label])
    roles = column_roles(table, options)
    if options.id_column and isinstance(target, Table):
        target.require([options.id_column])
    id_column = carried_id(table, roles, options)
    return Layout(label, None if name_key(id_column) == name_key(label or "") else id_column, roles)


def _only_missing_column(source: Table, target: Inputs | None, options: TableOptions) -> str:
    candidates = source.without([*options.ignore, options.id_column]).columns
    missing = [name for name in candidates if not isinstance(target, Table) or target.find(name) is None]
    missing = [name for name in missing if not is_bookkeeping(source, name)]
    if len(missing) != 1:
        cause = (
            f"the target lacks {listed(missing)}" if missing else f"the target has them all: {listed(candidates, 12)}"
        )
        raise InputError(f"Which column of {source.origin} is the label? Name it with --label ({cause}).")
    return missing[0]
