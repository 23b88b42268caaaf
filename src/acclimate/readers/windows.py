"""Cutting a long table of sensor samples into signals."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from acclimate.readers import cells, dates, numbers
from acclimate.readers.columns import is_id_name
from acclimate.readers.data import Data, LazyArray, Table, TableOptions, name_key
from acclimate.runtime.errors import InputError

_TIME_NAME = re.compile(r"^(t|ts|ms|sec|secs|seconds|elapsed|epoch|sample|frame)\b|time|date")
_RECORDING_NAME = re.compile(r"\b(recording|session|subject|user|participant|trial|run|unit|device|machine|file)\b")
_GAP = 3
"""A pause of more than this many usual steps ends a recording."""


@dataclass(frozen=True)
class Windows:
    length: int
    stride: int
    time: str | None
    time_role: str | None
    recording: list[str]
    """The columns in which a change starts a new recording."""

    @staticmethod
    def of(table: Table, roles: dict[str, str], options: TableOptions) -> tuple["Windows", dict[str, str]]:
        """The windows, and the roles with only channels left as features."""
        assert options.window is not None
        clocks = [name for name in roles if roles[name] in ("date", "time")] + [
            name for name in roles if roles[name] in ("number", "row number") and _TIME_NAME.search(name_key(name))
        ]
        time = max(clocks, key=lambda name: len(cells.as_text(table.columns[name][:1000]).unique()), default=None)

        def names_recordings(name: str) -> bool:
            named = is_id_name(name) or _RECORDING_NAME.search(name_key(name))
            if roles[name] == "ignored" or not (named or roles[name] in ("category", "id")):
                return False
            return bool(_changes(cells.as_categories(table.columns[name])[1]).mean() * (options.window or 0) <= 1)

        recording = [name for name in roles if name not in clocks and names_recordings(name)]
        channels = [name for name in roles if roles[name] in ("number", "boolean") and name not in clocks + recording]
        if not channels:
            raise InputError(f"{table.origin} has no column of numbers to cut into windows.")
        changed = {name: roles[name] if name in channels else "ignored" for name in roles}
        changed |= dict.fromkeys(recording, "recording") | ({time: "clock"} if time else {})
        return Windows(options.window, options.stride or options.window, time, time and roles[time], recording), changed

    def cut(self, data: Data, whole: Table, numeric_outcome: bool) -> Data:
        """`data` holds the channels of the `whole` table. Each window takes the label of its last sample."""
        channels, count = data.inputs, len(whole)
        assert isinstance(channels, Table)
        keys = [cells.as_categories(whole.columns[name])[1] for name in filter(None, map(whole.find, self.recording))]
        recording = pd.MultiIndex.from_arrays(keys).factorize()[0] if keys else np.zeros(count, int)
        # Several devices may write to one log in turns.
        order = np.argsort(recording, kind="stable") if self.time else np.arange(count)
        breaks = _changes(recording[order])
        if data.labels is not None and not numeric_outcome:
            breaks |= _changes(pd.factorize(data.labels)[0][order])
        time = whole.require([self.time])[0] if self.time else None
        if time:
            parse = {"date": dates.as_days, "time": dates.as_hours}.get(self.time_role or "", numbers.as_numbers)
            steps = np.diff(parse(whole, time)[order])
            if (steps < 0).mean() > 0.5:
                raise InputError(f"{whole.origin} is not in order of {time!r}. Sort it, earliest first.")
            breaks |= ~((steps >= 0) & (steps <= _GAP * np.median(steps[steps > 0] if (steps > 0).any() else 0)))

        edges = np.r_[0, np.flatnonzero(breaks) + 1, count]
        runs = zip(edges[:-1], edges[1:] - self.length + 1, strict=True)
        starts = np.concatenate([np.arange(first, last, self.stride) for first, last in runs])
        if not len(starts):
            raise InputError(
                f"{whole.origin} has no unbroken run of {self.length} samples: the longest has {np.diff(edges).max()}. "
                "Use a shorter --window."
            )
        values = np.stack([_channel(channels, name)[order] for name in channels.columns], axis=1).astype(np.float32)
        view = np.lib.stride_tricks.sliding_window_view(values, self.length, axis=0)
        ends = order[np.stack([starts, starts + self.length - 1], axis=1)]
        spans = (
            cells.as_text(whole.columns[time].take(ends.ravel())).to_numpy().reshape(-1, 2)
            if time
            else ends.astype(str)
        )
        names = [
            cells.as_text(whole.columns[name].take(ends[:, 0])).to_pylist()
            for name in filter(None, map(whole.find, self.recording))
        ]
        ids = [":".join(parts) for parts in zip(*names, map(str, ends[:, 0]), strict=True)]
        short = np.diff(edges)[np.diff(edges) < self.length].sum()
        note = f"Cut {whole.origin} into {len(starts):,} windows, from {len(edges) - 1:,} unbroken runs."
        note += f" Left out {short:,} samples in runs shorter than a window." * bool(short)
        signals = LazyArray((len(starts), *view.shape[1:]), view.dtype, lambda rows: view[starts[rows]])
        labels = None if data.labels is None else data.labels[ends[:, 1]]
        return replace(data, inputs=signals, labels=labels, ids=ids, notes=[*data.notes, note], spans=spans)


def _changes(codes: np.ndarray) -> np.ndarray:
    return np.asarray(codes[1:] != codes[:-1])


def _channel(table: Table, name: str) -> np.ndarray:
    words = set(cells.as_words(table.columns[name][:100]).drop_null().to_pylist())
    return (cells.as_booleans if words and words <= {*cells.TRUE, *cells.FALSE} else numbers.as_numbers)(table, name)
