"""Which rows of a batch to label, and what their labels then measure."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from acclimate.assessment import audit as auditing
from acclimate.assessment.suggestions import worth_labelling
from acclimate.encoders.preparation import Prepared
from acclimate.estimators.encoding import blind_order
from acclimate.estimators.target import row_checksums, take_sample
from acclimate.readers.data import Data
from acclimate.readers.labels import has_label, match_labels
from acclimate.runtime.errors import InputError
from acclimate.storage.model import Model
from acclimate.storage.sheets import Sheet
from acclimate.tasks.classification import Classification

PURPOSES = ("training", "audit")
MOST_SUGGESTIONS = 5000
_LEAST_LABELS = 10


class _Population(NamedTuple):
    """A batch's rows that the model has not learnt from."""

    rows: np.ndarray
    predicted: np.ndarray
    unadapted: np.ndarray
    chances: np.ndarray
    weights: np.ndarray


def suggest(model: Model, summary: dict[str, Any], batch: Data, count: int, purpose: str, seed: int) -> np.ndarray:
    if purpose not in PURPOSES:
        raise InputError(f"The purpose must be {' or '.join(PURPOSES)}, not {purpose!r}.")
    if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_SUGGESTIONS:
        raise InputError(f"The number of rows must be from 1 to {MOST_SUGGESTIONS:,}, not {count!r}.")
    source, prepared = model.records("suggest")[0].model, model.prepare(batch)
    if purpose == "audit":
        population = _population(model, summary, prepared)
        return np.asarray(population.rows[auditing.draw(population.weights, count, seed)])
    order = blind_order(batch.inputs)
    order = order[np.isin(order, _fresh_rows(model, row_checksums(prepared)))]
    sample = take_sample(source, model.preparation, prepared, order, max(4000, 4 * count), model.device)
    doubt = np.ones(len(sample.positions))
    if isinstance(model.task, Classification):
        doubt = entr(np.concatenate(list(model.outputs(sample.rows)))).sum(1)
    return np.asarray(sample.positions[worth_labelling(sample.vectors, doubt, count, seed)])


def audit(model: Model, summary: dict[str, Any], batch: Data, sheet: Sheet) -> dict[str, Any]:
    population = _population(model, summary, model.prepare(batch))
    if (trained := ~np.isin(sheet.rows, population.rows)).any():
        raise InputError(f"The model was trained on {trained.sum()} of these rows, so they would flatter it. {_REMEDY}")
    drawn, filled = np.searchsorted(population.rows, sheet.rows), has_label(sheet.labels)
    if filled.sum() < min(_LEAST_LABELS, len(population.rows)):
        raise InputError(f"An audit needs at least {_LEAST_LABELS} labels, and these are {filled.sum()}.")
    if not auditing.was_drawn(population.weights, drawn):
        raise InputError(
            f"These rows were not drawn for an audit of this model on this input, so they would bias it. {_REMEDY}"
        )

    rows, labels, weights = drawn[filled], sheet.labels[filled], population.weights
    now, was = population.predicted[rows], population.unadapted[rows]
    if isinstance(model.task, Classification):
        truth, name = match_labels(labels, model.task.classes), "accuracy"
        found = auditing.measured_accuracy(now == truth, rows, weights, population.chances)
        gains = (now == truth).astype(float) - (was == truth)
    else:
        found, name = auditing.measured_rmse(now - labels, rows, weights), "rmse"
        gains = np.square(was - labels) - np.square(now - labels)
    differ = ~np.isclose(population.predicted, population.unadapted, rtol=1e-6)
    gain = auditing.measured_gain(gains, rows, weights, differ)
    effect = "none" if not differ.any() else "helped" if gain.low > 0 else "hurt" if gain.high < 0 else "unsure"
    plain = (
        np.clip(found.value - gain.value, 0, 1) if name == "accuracy" else np.sqrt(max(0, found.value**2 + gain.value))
    )
    skipped = int((~filled[: np.flatnonzero(filled)[-1]]).sum())
    return {
        name: found.value,
        "interval": [found.low, found.high],
        "n": len(rows),
        f"source_only_{name}": float(plain),
        **({"gain": gain.value, "gain_interval": [gain.low, gain.high]} if name == "accuracy" else {}),
        "effect": effect,
        "verdict": _VERDICTS[effect],
        "notes": [f"{skipped} rows were skipped. If they were the hard ones, this flatters the model."] * bool(skipped),
    }


_REMEDY = "Draw rows with `suggest --purpose audit`."
_VERDICTS = {
    "none": "The model predicts as source-only does.",
    "helped": "Adapting beat source-only.",
    "hurt": "Adapting did worse than source-only.",
    "unsure": "These labels cannot tell whether adapting beat source-only.",
}


def _fresh_rows(model: Model, checksums: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(~np.isin(checksums, model.records("suggest")[1].labelled))
    if not len(rows):
        raise InputError("The model was trained on all of these rows. Give new ones.")
    return rows


def _population(model: Model, summary: dict[str, Any], prepared: Prepared) -> _Population:
    record, checksums = model.records("an audit")[0], row_checksums(prepared)
    if (seen := record.overlap.proportion(checksums)) >= 0.1:
        raise InputError(
            f"The model was trained on about {seen:.0%} of this input, as its source. Audit it on the target."
        )
    rows, source = _fresh_rows(model, checksums), record.model
    some = prepared.rows.subset(rows)
    plain = model.preparation.outputs(
        source.on_inputs(source.committee), some, model.device, width=model.task.n_outputs
    )
    pairs = zip(model.outputs(some), (model.task.finish(chunk.double()).numpy() for chunk in plain), strict=True)
    if not isinstance(model.task, Classification):
        now, was = (np.concatenate(part)[:, 0] for part in zip(*pairs, strict=True))
        return _Population(rows, now, was, np.ones(len(rows)), np.ones(len(rows)))
    even = 1 / source.profile.proportions if model.task.balanced else 1
    parts = [(ours.argmax(1), (theirs * even).argmax(1), 1 - ours.max(1)) for ours, theirs in pairs]
    now, was, doubt = map(np.concatenate, zip(*parts, strict=True))
    chances = auditing.error_chances(doubt, now != was, 1 - summary["estimated_accuracy"])
    return _Population(rows, now, was, chances, auditing.weights_for(chances))
