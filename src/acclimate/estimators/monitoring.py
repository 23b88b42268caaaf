"""Holding a new batch against what a model was fitted for."""

from typing import Any

import numpy as np
import pandas as pd

from acclimate.assessment import summary as words
from acclimate.assessment.drift import drifted_columns
from acclimate.assessment.novelty import Novelty, find_novelty
from acclimate.encoders.preparation import Prepared
from acclimate.estimators.encoding import blind_order
from acclimate.estimators.fitting import EVIDENCE_ROWS, steps_for
from acclimate.estimators.job import Job
from acclimate.estimators.summarising import clearest_unknown
from acclimate.estimators.target import survey, take_sample
from acclimate.readers import cells, dates
from acclimate.readers.columns import role_of
from acclimate.readers.data import Data, Table
from acclimate.readers.labels import as_labels
from acclimate.runtime.errors import InputError, listed
from acclimate.storage.model import Model

_WHOLLY_NEW = 0.3
"""The distance in a column from which a batch is estimated afresh, with nothing kept of the fit's estimate."""
_WORTH_A_WARNING = 0.2
_QUICK_ROWS = 500
_MOST_GROUPS = 200


def check(model: Model, summary: dict[str, Any], batch: Data) -> dict[str, Any]:
    record, fitted_for = model.records("check")
    prepared, preparation = model.prepare(batch), model.preparation
    sample = take_sample(record.model, preparation, prepared, blind_order(batch.inputs), EVIDENCE_ROWS, model.device)
    shifts = fitted_for.marginals.compare(sample.columns)
    columns = drifted_columns(shifts, preparation.column_names)
    drifted = bool(shifts.drifted.any() or columns)

    # On a batch like the fit's, the fit's estimate stands, since it had the source and any labels to go by.
    name = "rmse" if summary["metric"] == "rmse" else "accuracy"
    (low, high), value = summary[f"estimated_{name}_range"], summary[f"estimated_{name}"]
    deviation = value if name == "rmse" else np.sqrt(max(value * (1 - value), 0.02))
    by_chance = 1.645 * deviation * np.sqrt(max(0, 1 / len(batch.inputs) - 1 / fitted_for.marginals.n_rows))
    found = np.array([value - np.hypot(value - low, by_chance), value, value + np.hypot(high - value, by_chance)])
    unknown, warnings, novelty = summary.get("unknown_share", 0.0), [], None
    if drifted:
        seen = survey(record, preparation, sample, model.task.balanced)
        job: Job[Any] = Job(model.task, record, preparation, model.device, sample, seen, earlier=model.predictor)
        afresh, novelty = steps_for(model.task).estimate(job)
        found += min(1, shifts.distance.max() / _WHOLLY_NEW) * (np.array(afresh) - found)
        warnings += [_drift_warning([column["name"] for column in columns]), *words.lost_column_warnings(seen.columns)]
        if novelty and len(summary["classes"]) == len(record.model.profile.counts):
            unknown = novelty.group
            found = np.minimum(found, np.array(afresh)) if unknown else found
    if unknown:
        scores = (novelty or find_novelty(record.model.profile, sample.vectors)).scores
        warnings += words.unknown_warnings(unknown, clearest_unknown(scores, sample.positions, batch))
    low, value, high = found.clip(0, np.inf if name == "rmse" else 1).tolist()
    return {
        "n": len(batch.inputs),
        "drifted": drifted,
        "distance": float(shifts.distance.max()),
        "columns": columns,
        f"estimated_{name}": value,
        f"estimated_{name}_range": [low, high],
        "unknown_share": unknown,
        "warnings": warnings,
        "notes": batch.notes,
    }


def quick_warnings(model: Model, prepared: Prepared) -> list[str]:
    """The cheap form of `check`, which speaks only of a large drift."""
    if model.source is None or model.target is None or len(prepared.rows) < 10:
        return []
    order, preparation = np.arange(len(prepared.rows)), model.preparation
    shifts = model.target.marginals.compare(
        take_sample(model.source.model, preparation, prepared, order, _QUICK_ROWS, model.device).columns
    )
    if not (shifts.drifted & (shifts.distance >= _WORTH_A_WARNING)).any():
        return []
    columns = drifted_columns(shifts, preparation.column_names)
    return [_drift_warning([column["name"] for column in columns]) + " Run `check` to see what that may cost."]


def _drift_warning(names: list[str]) -> str:
    where = f", most in {listed(names, 3).removesuffix(', ...')}" if names else ""
    return f"These rows have drifted from what the model was fitted for{where}."


def novelty_of(model: Model, prepared: Prepared, order: np.ndarray) -> Novelty:
    """Of every row, in parts that each stand for the whole batch, so that time grows only with its size."""
    record, fitted_for = model.records("finding unknown classes")
    scores, unknown = np.empty(len(order)), np.empty(len(order), bool)
    shuffled = np.random.default_rng(0).permutation(order)
    for rows in np.array_split(shuffled, -(-len(order) // EVIDENCE_ROWS)):
        vectors = model.preparation.all_outputs(record.model.vectors, prepared.rows.subset(rows), model.device).numpy()
        found = find_novelty(record.model.profile, vectors, fitted_for.likeness)
        scores[rows], unknown[rows] = found.scores, found.unknown
    return Novelty(scores, unknown, found.levels)


def groups_of(data: Data, by: Any) -> dict[str, np.ndarray]:
    """The rows of each value of a column, or of each of about a dozen periods if it holds dates, in order."""
    table = data.inputs
    if not isinstance(by, str):
        keys = pd.Series(as_labels(by, len(table), "X"))
    elif not isinstance(table, Table):
        raise InputError("--by names a column, and this input is not a table.")
    elif role_of(table, name := table.require([by])[0]) == "date":
        times = pd.Series(pd.to_datetime(dates.as_days(table, name), unit="D"))
        keys = next(
            each
            for unit in ("h", "D", "W", "M", "Q", "Y")
            if (each := times.dt.to_period(unit)).nunique() <= 24 or unit == "Y"
        )
        keys = keys.dt.asfreq("D") if keys.nunique() == times.dt.date.nunique() and keys.dt.freq == "h" else keys
    else:
        keys = cells.as_text(table.columns[name]).to_pandas()
        keys = numbers if (numbers := pd.to_numeric(keys, errors="coerce")).notna().all() else keys
    groups = keys.groupby(keys, dropna=False).indices
    if len(groups) > _MOST_GROUPS:
        raise InputError(f"--by gives {len(groups):,} groups, and the limit is {_MOST_GROUPS}. Use a coarser column.")
    return {str(key): rows for key, rows in groups.items()}
