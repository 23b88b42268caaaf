"""The files that the commands write, and what they refuse to replace."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from acclimate.assessment.advice import next_steps
from acclimate.encoders.preparation import Prepared
from acclimate.encoders.tensors import AsGiven
from acclimate.estimators.encoding import blind_order
from acclimate.estimators.fitting import Fit
from acclimate.estimators.monitoring import novelty_of
from acclimate.learners.student import as_own_module
from acclimate.readers.data import Data, kind_of
from acclimate.runtime import ranks
from acclimate.runtime.errors import InputError
from acclimate.runtime.files import check_writable, write_files
from acclimate.storage import folder as store
from acclimate.storage.model import Model
from acclimate.storage.predictions import holds_predictions, prediction_chunks
from acclimate.storage.sheets import sheet_bytes, sheet_cells
from acclimate.tasks.classification import Classification

LOG = logging.getLogger("acclimate")


def write_run(out: Path, fitted: Fit, record: dict[str, Any], target: Data, given: object) -> None:
    """The model, its predictions for the `target` and its report. `given` is the target as the user gave it."""
    from acclimate.report import render_report

    model = fitted.model
    predictions = prediction_chunks(
        (model.task.columns(chunk, False) for chunk in model.outputs(fitted.target)), target
    )
    findings = fitted.findings()
    if ranks.rank():
        list(map(len, predictions))  # the first process writes what all compute
        return
    steps = next_steps(record["summary"], out, given if isinstance(given, str | os.PathLike) else "TARGET")
    report = render_report(record["summary"], findings, target, model.layout.named("text"), steps)
    store.save(out, model, record, {store.PREDICTIONS: predictions, store.REPORT: [report]})


def check_predictions_path(path: Path, overwrite: bool) -> None:
    check_writable(path.parent)
    if path.is_file() and not overwrite and not holds_predictions(path):
        raise InputError(f"{path} exists and does not hold predictions. Choose another name, or pass --overwrite.")


def write_predictions(
    path: Path, model: Model, data: Data, prepared: Prepared, in_full: bool, unknown: str | None
) -> None:
    chunks = (model.task.columns(chunk, in_full) for chunk in model.outputs(prepared.rows))
    if unknown is not None:
        chunks = _with_unknown(chunks, unknown_rows(model, data, prepared), unknown)  # type: ignore[assignment]
    write_files(path.parent, {path.name: prediction_chunks(chunks, data)})


def unknown_rows(model: Model, data: Data, prepared: Prepared) -> np.ndarray:
    """Those that fit no class of the source, and are not given one that labels added."""
    if not isinstance(model.task, Classification):
        raise InputError("--unknown is for classes, and this model predicts an amount.")
    unknown = novelty_of(model, prepared, blind_order(data.inputs)).unknown
    if (n_known := len(model.records("--unknown")[0].model.profile.counts)) < model.task.n_outputs:
        unknown &= np.concatenate([chunk.argmax(1) < n_known for chunk in model.outputs(prepared.rows)])
    return unknown


def _with_unknown(
    chunks: Iterator[dict[str, np.ndarray]], unknown: np.ndarray, name: str
) -> Iterator[dict[str, np.ndarray]]:
    """The confidence was in a class, so it is left empty."""
    for columns in chunks:
        here, unknown = np.split(unknown, [len(columns["prediction"])])
        changes = {"prediction": name, "confidence": ""}
        yield columns | {key: np.where(here, value, columns[key].astype(object)) for key, value in changes.items()}


def refuse_existing(paths: list[Path], overwrite: bool) -> None:
    check_writable(paths[0].parent)
    if not overwrite and (existing := next((path for path in paths if path.exists()), None)):
        raise InputError(f"{existing} exists, and may hold someone's labels. Choose another name, or pass --overwrite.")


def write_suggestions(path: Path, model: Model, batch: Data, rows: np.ndarray) -> list[Path]:
    from acclimate.report import render_labelling_page

    cells = sheet_cells(batch, rows, model.layout)
    files = {path.name: [sheet_bytes(cells)]}
    if kind_of(batch.inputs) in ("images", "audio", "signals") and path.suffix.lower() != ".html":
        classes = [*map(str, model.task.saved().get("classes", []))]
        files[path.with_suffix(".html").name] = [render_labelling_page(batch, rows, cells, classes, path.name)]
    write_files(path.parent, files)
    return [path.with_name(name) for name in files]


def as_module(model: Model, own: Any) -> nn.Module:
    from acclimate.storage.onnx import Deployed

    if isinstance(model.preparation.encoder, AsGiven) and (module := as_own_module(model.predictor, own)):
        return module
    with torch.random.fork_rng([]):
        return Deployed(model).eval()
