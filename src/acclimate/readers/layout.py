"""What a fit took its inputs to be. It is saved, so that later inputs are read the same way."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from acclimate.readers import dates, numbers
from acclimate.readers.cells import as_text, as_written, is_numeric
from acclimate.readers.columns import FEATURE_ROLES, MEDIA, carried_id, column_roles
from acclimate.readers.data import Data, Habits, Table, TableOptions, kind_of, spread
from acclimate.readers.labels import as_labels, has_label, labels_from_text
from acclimate.readers.media import from_column
from acclimate.readers.typed import from_frame
from acclimate.readers.windows import Windows
from acclimate.runtime.errors import InputError


@dataclass(frozen=True)
class Layout:
    label: str | None = None
    id_column: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    habits: Habits | None = None
    kind: str = "table"
    """The `kind_of` the source as it was read."""
    windows: Windows | None = None
    numeric_outcome: bool = False

    @staticmethod
    def restored(saved: dict[str, Any]) -> "Layout":
        """The inverse of `dataclasses.asdict`."""
        habits, windows = saved["habits"], saved["windows"]
        return replace(Layout(**saved), habits=habits and Habits(**habits), windows=windows and Windows(**windows))

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def apply(self, data: Data) -> Data:
        """Take a table's ids, and keep only its inputs, under the source's names."""
        data = self._like_the_source(data)
        table = data.inputs
        if not isinstance(table, Table) or not (self.roles or self.kind in ("images", "audio")):
            return data
        roles = self.roles or column_roles(table.without([self.label]), TableOptions())
        media = [name for name in roles if roles[name] == MEDIA]
        names = media or [name for name in roles if roles[name] in FEATURE_ROLES]
        found = list(table.columns) if table.bare_text and len(names) == 1 else table.require(names)
        id_column = carried_id(table.without([self.label, *found * (not media)]), self.id_column)
        ids = as_text(table.columns[id_column]).to_pylist() if id_column else data.ids
        if media:
            files, paths = from_column(table, found[0])
            return replace(data, inputs=files, ids=ids if id_column else paths or ids)
        columns = {name: table.columns[match] for name, match in zip(names, found, strict=True)}
        inputs = replace(table, columns=columns, habits=self.habits)
        if self.windows:
            return self.windows.cut(replace(data, inputs=inputs), table, self.numeric_outcome)
        return replace(data, inputs=inputs, ids=ids)

    def labels_of(self, data: Data, origin: str) -> np.ndarray:
        """One label for each row as it was read, which may be missing."""
        table, labels = data.inputs, data.labels
        if labels is None and isinstance(table, Table) and self.label:
            name = table.require([self.label])[0]
            if self.numeric_outcome:
                return numbers.as_numbers(replace(table, habits=self.habits), name)
            labels = labels_from_text(as_text(table.columns[name]).to_numpy())
        if labels is None:
            raise InputError(
                f"{origin} has no labels: this requires y to be passed, but the target y is None. Otherwise give class "
                "folders, a `path label` list, an .npz with y, or a table with --label."
            )
        labels = as_labels(labels, len(table), origin)
        if self.numeric_outcome:
            return numbers.as_numbers(from_frame(pd.DataFrame({"y": labels}), f"The outcome of {origin}"), "y")
        return labels

    def labelled(self, data: Data, origin: str) -> Data:
        """The inputs that have a label, with their labels."""
        data = replace(data, labels=self.labels_of(data, origin))
        data = self.apply(data) if self.windows else data
        assert data.labels is not None
        rows, count = np.flatnonzero(has_label(data.labels)), len(data.labels)
        if not len(rows):
            raise InputError(f"No row of {origin} has a label: all are empty, NaN or infinite.")
        if len(rows) < count:
            note = f"Left out {count - len(rows):,} of the {count:,} rows of {origin}: they have no label."
            data = replace(data.subset(rows), notes=[*data.notes, note])
        return data if self.windows else self.apply(data)

    def with_habits(self, source: Table, target: Table | None) -> "Layout":
        """Units and scales are the source's. Later files are likelier to be spelt as the target is."""
        units, fractions, sample = {}, [], source[spread(len(source), 2000)]
        for name in self.named("number"):
            cells = sample.columns[name]
            try:
                values = np.abs(numbers.as_numbers(sample, name))
            except InputError:  # the whole column may settle it, or else will name its first fault
                values = np.abs(numbers.as_numbers(source, name))
            if not is_numeric(cells) and (found := numbers.units_of(as_written(cells))):
                units[name] = found[0]
            fractions += [name] * bool(np.mean(values > 1.5) < 0.05)
        tables = [table for table in (target, source) if table is not None]
        marks = ((table.separator, table.decimal or numbers.proven_decimal(table)) for table in tables)
        separator, decimal = next((found for found in marks if found[1]), (None, None))
        orders = (table.date_order or dates.proven_date_order(table) for table in tables if self.named("date"))
        return replace(self, habits=Habits(separator, decimal, next(filter(None, orders), None), units, fractions))

    def _like_the_source(self, data: Data) -> Data:
        """Where only one of the two has column names, columns are taken by position."""
        inputs = data.inputs
        if self.kind == "features" and isinstance(inputs, Table) and not inputs.bare_text:
            names = list(inputs.without([inputs.index]).columns)
            return replace(data, inputs=np.stack([numbers.as_numbers(inputs, name) for name in names], axis=1))
        unnamed = inputs.positional if isinstance(inputs, Table) else kind_of(inputs) == "features"
        if not (self.roles and unnamed):
            return data
        table = inputs if isinstance(inputs, Table) else from_frame(pd.DataFrame(inputs[np.arange(len(inputs))]), "X")
        every, used = list(self.roles), self.named(*FEATURE_ROLES)
        for names in (every, used, every[1:] if self.roles[every[0]] == "id" else []):  # the first may be an index
            if len(names) == len(table.columns):
                return replace(
                    data, inputs=replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
                )
        raise InputError(
            f"X has {len(table.columns)} features, but acclimate is expecting {len(every)} features as input."
        )
