"""Bringing the source and the target together: which column is the label, and which hold the inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from acclimate.readers import cells
from acclimate.readers.columns import (
    FEATURE_ROLES,
    carried_id,
    column_roles,
    describe_roles,
    is_bookkeeping,
    serial_dates,
)
from acclimate.readers.data import Data, Inputs, LazyArray, Table, TableOptions, kind_of, name_key, spread
from acclimate.readers.labels import as_labels, encode_labels, guess_task, has_label, merge_spellings, with_new_classes
from acclimate.readers.layout import Layout
from acclimate.readers.windows import Windows
from acclimate.runtime.errors import InputError, listed

Named = tuple[str, Data]
TASKS = ("classification", "regression")
_LABEL_NAME = re.compile(r"\b(label|target|class|outcome|y|truth|answer)\b")


@dataclass(frozen=True)
class Domains:
    """Everything that training may use. The target has no labels here."""

    sources: list[Inputs]
    labels: list[np.ndarray]
    """Class indices or amounts, for each of `sources`."""
    classes: np.ndarray
    """The source's, and none for regression."""
    target: Data | None
    anchors: tuple[Inputs, np.ndarray] | None
    """Rows of the target that the user gave as labelled, and their labels."""
    all_classes: np.ndarray
    """`classes`, and then any that only those rows have."""
    layout: Layout
    notes: list[str]
    warnings: list[str]


def split_by_domain(origin: str, data: Data, domains: Any) -> list[Named]:
    """One named source for each distinct value in `domains`."""
    if domains is None:
        return [(origin, data)]
    codes, names = pd.factorize(as_labels(domains, len(data.inputs), origin), use_na_sentinel=False)
    data = replace(data, labels=None if data.labels is None else as_labels(data.labels, len(codes), origin))
    return [(f"{origin} (domain {name})", data.subset(np.flatnonzero(codes == at))) for at, name in enumerate(names)]


def gather_domains(
    sources: Sequence[Named],
    target: Data | None,
    options: TableOptions,
    task: str | None = "classification",
    y_name: object = None,
) -> Domains:
    """Check that named, labelled sources and a target belong together, and number the classes.

    A `task` of None is told from the labels. `y_name` is the name of labels that were given apart. A column of that
    name holds them too, and is no feature.
    """
    layout, notes, warnings = _find_layout(sources, target.inputs if target else None, options, task, y_name)
    labelled = [layout.labelled(data, origin) for origin, data in sources]
    target = target and layout.apply(replace(target, labels=None))
    everything = [*labelled, *filter(None, [target])]
    first, *others = (kind_of(data.inputs) for data in everything)
    if other := next((kind for kind in others if kind != first), None):
        raise InputError(f"The source is {first} input, but another domain is {other} input. Give one kind for all.")
    notes = [*dict.fromkeys(note for data in everything for note in data.notes), *notes]

    inputs, labels = [data.inputs for data in labelled], [data.labels for data in labelled if data.labels is not None]
    classes = np.empty(0)
    if not layout.numeric_outcome:
        merged, changes = merge_spellings(labels)
        notes += [f"Took the label {other!r} to be {usual!r}." for other, usual in list(changes.items())[:20]]
        classes, indices = encode_labels(merged)
        labels = np.split(indices, np.cumsum([len(part) for part in labels])[:-1])
    if layout.roles:
        notes.append(f"Columns: {describe_roles(({layout.label: 'label'} if layout.label else {}) | layout.roles)}.")
        notes += [
            f"Read {name!r} in {unit!r}." for name, unit in (layout.habits.units if layout.habits else {}).items()
        ]
    _refuse_copied_feature(inputs[0], labelled[0].labels)
    return Domains(inputs, labels, classes, target, None, classes, layout, notes, warnings)


def with_anchors(domains: Domains, labelled: Data) -> Domains:
    """With labelled rows of the target, which may name classes that the source lacks."""
    assert labelled.labels is not None
    if (kind := kind_of(labelled.inputs)) != kind_of(domains.sources[0]):
        raise InputError(f"The labelled target is {kind} input, and the source is not. Give one kind for all.")
    classes, labels = domains.classes, labelled.labels
    if not domains.layout.numeric_outcome:
        classes, labels = with_new_classes(labels, classes)
    notes = [*domains.notes, *labelled.notes, *new_class_notes(classes[len(domains.classes) :])]
    return replace(domains, anchors=(labelled.inputs, labels), all_classes=classes, notes=notes)


def new_class_notes(names: np.ndarray) -> list[str]:
    return [f"The labels name classes that the source lacks, and the model learns them: {listed(names)}."] * bool(
        len(names)
    )


def label_column(source: Data, target: Inputs | None, options: TableOptions, y_name: object = None) -> str | None:
    table = source.inputs
    if not isinstance(table, Table):
        return None
    if source.labels is not None:
        return options.label or (y_name if isinstance(y_name, str) and not table.bare_text else None)
    if options.label:
        return table.require([options.label])[0]
    candidates = table.without([*options.ignore, options.id_column]).columns
    missing = [name for name in candidates if not isinstance(target, Table) or target.find(name) is None]
    missing = [name for name in missing if not is_bookkeeping(table, name)]
    if len(missing) != 1:
        cause = (
            f"the target lacks {listed(missing)}" if missing else f"the target has them all: {listed(candidates, 12)}"
        )
        raise InputError(f"Which column of {table.origin} is the label? Name it with --label ({cause}).")
    return missing[0]


def _find_layout(
    sources: Sequence[Named], target: Inputs | None, options: TableOptions, task: str | None, y_name: object
) -> tuple[Layout, list[str], list[str]]:
    """With its notes and warnings."""
    (origin, source), notes = sources[0], []
    table, label = source.inputs, label_column(source, target, options, y_name)
    layout = Layout(label, kind=kind_of(table))
    if task is None:
        labels = np.concatenate([layout.labels_of(data, name).astype(object) for name, data in sources])
        whose = f"The label {label!r}" if label else f"The label of {origin}"
        in_folders = layout.kind in ("images", "audio") and source.ids is not None
        task = TASKS[0] if in_folders else guess_task(labels[has_label(labels)], whose)
        notes += [f"{whose} is an amount, so this is regression."] * (task == "regression")
    if task not in TASKS:
        raise InputError(f"The task must be {' or '.join(TASKS)}, not {task!r}.")
    layout = replace(layout, numeric_outcome=task == "regression")
    if not isinstance(table, Table):
        if options.window:
            raise InputError(f"--window cuts a table of samples, and {origin} is not a table.")
        return layout, notes, []

    features = table.without([label])
    roles = column_roles(features, options)
    if isinstance(target, Table):
        roles |= dict.fromkeys(serial_dates(features, roles, target), "date")
    copies, warnings = _label_copies(features, roles, layout.labels_of(source, origin), label, options)
    roles |= dict.fromkeys(copies, "ignored")
    notes += [f"Left out the column {name!r}: it is a copy of the label." for name in copies]
    if copies and not set(roles.values()) & {*FEATURE_ROLES, "image"}:
        raise InputError(f"{origin} has nothing to learn from but a copy of the label.")
    if options.id_column and isinstance(target, Table):
        target.require([options.id_column])
    windows = None
    if options.window:
        windows, roles = Windows.of(features, roles, options)
    unused = features.without([name for name in roles if roles[name] in FEATURE_ROLES])
    layout = replace(layout, id_column=options.id_column or carried_id(unused, None), roles=roles, windows=windows)
    return layout.with_habits(table, target if isinstance(target, Table) else None), notes, warnings


def _label_copies(
    table: Table, roles: dict[str, str], labels: np.ndarray, label: str | None, options: TableOptions
) -> tuple[list[str], list[str]]:
    """The columns that repeat the label, and warnings of those that may spell it another way."""
    rows = np.flatnonzero(has_label(labels))
    rows = rows[spread(len(rows), 500)]
    if len(rows) < 20:
        return [], []
    names, truth = cells.as_categories(pa.chunked_array([labels[rows].astype(str)]))
    copies, warnings = [], []
    for name in [name for name in roles if roles[name] in FEATURE_ROLES and name not in options.categorical]:
        if len(cells.as_text(table.columns[name].take(rows[:20])).unique()) > 2 * len(set(truth[:20])):
            continue
        values, codes = cells.as_categories(table.columns[name].take(rows))
        if np.mean(np.array(values)[codes] == np.array(names)[truth]) >= 0.99 and np.bincount(truth).max() < 0.95 * len(
            rows
        ):
            copies.append(name)
        elif 1 < len(names) == len(values) == len(set(zip(codes, truth, strict=True))) < len(rows) / 3:
            if _LABEL_NAME.search(name_key(name)) or (label and name_key(label) in name_key(name)):
                raise InputError(
                    f"The column {name!r} of {table.origin} is the label under other names. Name it in --ignore, or "
                    "in --categorical if it really is known before the label is."
                )
            warnings.append(f"The column {name!r} gives the label exactly. If it is made from it, name it in --ignore.")
    return copies, warnings


def _refuse_copied_feature(inputs: Inputs, labels: np.ndarray | None) -> None:
    if labels is None or labels.dtype.kind not in "biuf" or len(labels) < 50 or kind_of(inputs) != "features":
        return
    assert isinstance(inputs, np.ndarray | LazyArray)
    rows = spread(len(labels), 500)
    same = np.flatnonzero((inputs[rows] == labels[rows, None]).all(0) & (len(set(labels[rows])) > 1))
    if len(same):
        raise InputError(f"Feature {same[0]} of the source is a copy of the label. Remove it.")
