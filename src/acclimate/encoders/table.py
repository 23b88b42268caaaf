"""Tables: numbers, booleans, dates, categories and text, side by side."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.base import Encoder
from acclimate.encoders.scaling import Scaler, Scaling
from acclimate.encoders.text import Text
from acclimate.readers import cells, dates, numbers
from acclimate.readers.columns import looks_personal, without_personal_values
from acclimate.readers.data import Table, spread
from acclimate.runtime.errors import MAX_COLUMNS, InputError
from acclimate.runtime.rows import Rows

MAX_LEVELS = 256
_LEAST_ROWS_TO_NAME = 5
_DATE_PARTS = ("time", "year, sine", "year, cosine", "week, sine", "week, cosine", "day, sine", "day, cosine")
_PERIODS = (365.2425, 7, 1)


@dataclass(frozen=True)
class Columns(Encoder):
    """The matrix has the text's features, then the numbers, booleans and dates, then a code for each category."""

    kind: ClassVar[str] = "table"
    reads: ClassVar[str] = "table"
    roles: dict[str, str]
    levels: dict[str, list[str]]
    """The commonest values of each categorical column, whose positions are their codes. Any other gets -1.

    One that is rare or looks personal is kept only as its `_digest`.
    """
    text: Text | None = None
    beside_text: Scaling | None = None
    """Scales the other columns inside the network, when the text encoder is fine-tuned."""

    @staticmethod
    def fit(sources: list[Table], roles: dict[str, str], text: Text | None) -> "Columns":
        encoder = Columns(roles, {name: _levels(sources, name) for name in roles if roles[name] == "category"}, text)
        if (width := sum(map(len, encoder.levels.values()))) > MAX_COLUMNS:
            raise InputError(
                f"The categories of {sources[0].origin} make {width:,} features, and the limit is {MAX_COLUMNS:,}. "
                "Name some columns in --ignore."
            )
        if encoder.frozen or not encoder.column_names():
            return encoder
        sample = np.concatenate([encoder._matrix(source)[spread(len(source), 20_000)] for source in sources])
        return replace(encoder, beside_text=encoder.fit_scaling(sample))

    @property
    def frozen(self) -> bool:
        return self.text is None or self.text.frozen

    @property
    def tabular(self) -> bool:
        return bool(self.column_names())

    def comparable(self, embedded: np.ndarray) -> np.ndarray:
        marked = embedded.copy()
        for column, codes in enumerate(self._codes.values(), embedded.shape[1] - len(self.levels)):
            marked[np.isin(marked[:, column], [-1, codes.get("", -1)]), column] = np.nan
        return marked

    def describe(self) -> str:
        count = sum(role != "text" for role in self.roles.values())
        parts = [f"{count} columns"] * bool(count) + ([self.text.describe()] if self.text else [])
        return " and ".join(parts)

    def column_names(self) -> list[str]:
        """The name of each matrix column that follows the text's features."""
        measured = [name for name, role in self.roles.items() if role in ("number", "boolean", "date", "time")]
        return [name for name in measured for _ in range(len(_DATE_PARTS) if self.roles[name] == "date" else 1)] + [
            *self.levels
        ]

    def inputs(self, data: Table) -> Rows:
        parts = [self.text.inputs(texts_of(data, self.roles))] if self.text else []
        parts += [Rows.of_array(self._matrix(data))] if self.column_names() else []
        return Rows(len(data), lambda rows: tuple(tensor for part in parts for tensor in part.take(rows)))

    def extractor(self) -> nn.Module:
        if self.text is None:
            return nn.Identity()
        if not self.column_names():
            return self.text.extractor()
        return _Beside(self.text.extractor(), Scaler(self.beside_text) if self.beside_text else nn.Identity())

    def embed(self, data: Table, device: torch.device) -> np.ndarray:
        matrix = self._matrix(data)  # first, so that a bad cell is named before minutes of encoding
        return np.hstack([self.text.embed(texts_of(data, self.roles), device), matrix]) if self.text else matrix

    def name_directions(self, names: list[str], device: torch.device) -> np.ndarray | None:
        return self.text.name_directions(names, device) if self.text else None

    def fit_scaling(self, embedded: np.ndarray, linear: bool = False) -> Scaling:
        scaling = Scaling.fit(
            embedded[:, : embedded.shape[1] - len(self.levels)], [*map(len, self.levels.values())], linear=linear
        )
        n_columns = len(self.column_names())
        n_text = embedded.shape[1] - n_columns
        if not (n_text and n_columns):
            return scaling
        # Hundreds of text features would drown a few columns, so together they weigh as much as 32 do.
        shrink = max(1, n_text / 32) ** 0.5
        return replace(scaling, spread=[value * shrink for value in scaling.spread[:n_text]] + scaling.spread[n_text:])

    def example(self) -> dict[str, np.ndarray]:
        columns = np.random.default_rng(0).integers(2, size=(3, len(self.column_names()))).astype(np.float32)
        return (self.text.example() if self.text else {}) | ({"columns": columns} if columns.size else {})

    def outside_graph(self) -> dict[str, Any]:
        return (self.text.outside_graph() if self.text else {}) | {
            "columns": "float32 (batch, len(order)), with NaN for missing. A boolean is 0 or 1. A date is days since "
            f"1970, then the sine and cosine of 2π · days / period for the periods {_PERIODS}. A category is the "
            'position of its lower-case value in levels ("" for missing), or -1. A level that starts with # may '
            "stand for a value, as the first six hexadecimal digits of its SHA-256. A time is hours. Text columns "
            "are joined by spaces.",
            "order": self.column_names(),
            "roles": self.roles,
            "levels": self.levels,
        }

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {name: {level: code for code, level in enumerate(levels)} for name, levels in self.levels.items()}

    def _matrix(self, table: Table) -> np.ndarray:
        matrix = np.empty((len(table), len(self.column_names())), np.float32)
        column = 0
        with np.errstate(over="ignore"):
            for name, role in self.roles.items():
                for values in _measurements(table, name, role):
                    matrix[:, column] = values
                    column += 1
        for offset, (name, codes) in enumerate(self._codes.items()):
            levels, indices = cells.as_categories(table.columns[name])
            matrix[:, column + offset] = np.array(
                [codes[level] if level in codes else codes.get(_digest(level), -1) for level in levels]
            )[indices]
        return matrix


def texts_of(table: Table, roles: dict[str, str]) -> list[str]:
    columns = [cells.as_prose(table.columns[name]) for name, role in roles.items() if role == "text"]
    return [" ".join(" ".join(parts).split()) for parts in zip(*columns, strict=True)]


class _Beside(nn.Module):
    def __init__(self, text: nn.Module, columns: nn.Module) -> None:
        super().__init__()
        self.text, self.columns = text, columns

    def forward(self, input_ids: Tensor, attention_mask: Tensor, columns: Tensor) -> Tensor:
        return torch.cat([self.text(input_ids, attention_mask), self.columns(columns)], dim=1)


def _measurements(table: Table, name: str, role: str) -> list[np.ndarray]:
    if role == "number":
        return [numbers.as_numbers(table, name)]
    if role == "time":
        return [dates.as_hours(table, name)]
    if role == "boolean":
        return [cells.as_booleans(table, name)]
    if role == "date":
        days = dates.as_days(table, name)
        # The remainder keeps a whole number of periods at exactly 0.
        return [days, *(wave(2 * np.pi * (days % period) / period) for period in _PERIODS for wave in (np.sin, np.cos))]
    return []


def _levels(sources: list[Table], name: str) -> list[str]:
    counts: Counter[str] = Counter()
    for source in sources:
        values, indices = cells.as_categories(source.columns[name].take(spread(len(source), 100_000)))
        counts.update(dict(zip(values, np.bincount(indices, minlength=len(values)).tolist(), strict=True)))
    # A value seen once teaches nothing, and may be someone's name.
    repeated = [value for value in counts if counts[value] > 1] or [""]
    kept, personal = (
        sorted(repeated, key=lambda value: (-counts[value], value))[:MAX_LEVELS],
        looks_personal(sources[0], name),
    )

    def is_private(value: str) -> bool:
        return personal or counts[value] < _LEAST_ROWS_TO_NAME or without_personal_values(value) != value

    return [_digest(value) if value and is_private(value) else value for value in kept]


def _digest(value: str) -> str:
    """Long enough to tell a column's values apart, and too short to single one out of the world's."""
    return "#" + hashlib.sha256(value.encode()).hexdigest()[:6]
