"""The classifier: scikit-learn's interface over reading, fitting and storing."""

import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from torch import nn

from acclimate.assessment.metrics import evaluate
from acclimate.estimators.fitting import fit
from acclimate.estimators.plan import make_plan
from acclimate.estimators.reading import read_batch, read_domains, read_labelled_batch, table_options
from acclimate.estimators.target import row_checksums
from acclimate.methods.registry import MethodFactory
from acclimate.readers.data import Data, TableOptions
from acclimate.runtime import ranks
from acclimate.runtime.errors import InputError
from acclimate.runtime.files import check_writable, write_files
from acclimate.runtime.hardware import choose_device
from acclimate.storage import folder as store
from acclimate.storage.model import Model
from acclimate.storage.predictions import holds_predictions, prediction_chunks
from acclimate.storage.runs import RunFolder

PathLike = str | os.PathLike[str]


class AdaptiveClassifier(ClassifierMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A classifier for an unlabelled target, learnt from a labelled source.

    >>> model = AdaptiveClassifier().fit(X, y, X_target=X_new)
    >>> model.predict(X_new), model.summary_["estimated_accuracy"]

    Inputs are arrays, DataFrames, lists of image paths, lists of strings, or the path of a file or folder.

    Args:
        method: "auto", "source-only", a name such as "alda", "cdan-e+mcc" or "alda:threshold=0.9", or a `Method` class.
        backbone: "auto", a timm or Hugging Face name, a folder, a built-in network, or your own module.
        steps, batch_size: a network's training steps, and rows per domain in each. None sets them by the source's size.
        estimator: a scikit-learn classifier of your own, to adapt in place of the built-in models.
        metric: "accuracy", or "balanced" to choose, decide and estimate for balanced accuracy.
        finetune: train a pretrained backbone too.
        recipe: one of the papers' recipes, by name.
        settings: changes to the training recipe, such as {"rate": 3e-4}.
        label, id_column, ignore, text, categorical: what a table's columns are, where that cannot be told.
        encoding, decimal, date_order: how a table's file is written, where that cannot be told.

    Attributes:
        classes_: the sorted classes, which order the columns of `predict_proba`.
        summary_: what was chosen and how far to trust it, as in `summary.json`.
    """

    # Lets a Pipeline with transform_input=["X_target"] pass the target on unasked.
    __metadata_request__fit: ClassVar = {"X_target": True}

    def __init__(
        self,
        method: str | MethodFactory = "auto",
        backbone: PathLike | nn.Module = "auto",
        steps: int | None = None,
        batch_size: int | None = None,
        random_state: int | None = 0,
        *,
        estimator: Any = None,
        metric: str = "accuracy",
        finetune: bool = False,
        device: str = "auto",
        recipe: str | None = None,
        settings: Mapping[str, Any] | None = None,
        label: str | None = None,
        id_column: str | None = None,
        ignore: Sequence[str] = (),
        text: Sequence[str] = (),
        categorical: Sequence[str] = (),
        encoding: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> None:
        self.method = method
        self.backbone = backbone
        self.steps = steps
        self.batch_size = batch_size
        self.random_state = random_state
        self.estimator = estimator
        self.metric = metric
        self.finetune = finetune
        self.device = device
        self.recipe = recipe
        self.settings = settings
        self.label = label
        self.id_column = id_column
        self.ignore = ignore
        self.text = text
        self.categorical = categorical
        self.encoding = encoding
        self.decimal = decimal
        self.date_order = date_order

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_target: Any = None,
        *,
        domains: Any = None,
        X_labelled: Any = None,
        y_labelled: Any = None,
    ) -> Self:
        """Learn from the source `X` with labels `y`, for the unlabelled `X_target`.

        `domains` names each source row's domain, where there are several. `X_labelled` and `y_labelled` are a few
        labelled rows of the target. Labels may be left out where a file or folder carries them.
        """
        labelled = None if X_labelled is None else (X_labelled, y_labelled)
        read = read_domains(self._options, [(X, y)], X_target, labelled, domains)
        self._adopt(fit(read, make_plan(self.get_params(deep=False), read)))
        for sentence in self.summary_["warnings"]:
            warnings.warn(sentence, stacklevel=2)
        return self

    def fit_to_folder(
        self,
        out: PathLike,
        sources: Sequence[Any],
        target: Any,
        *,
        labelled_target: Any = None,
        resume: bool = False,
        overwrite: bool = False,
        extra_summary: Callable[[Self], dict[str, Any]] | None = None,
    ) -> Self:
        """What the `fit` command does: checkpoint while training, then write the model, predictions and report."""
        from acclimate.report import render_report

        folder = RunFolder(Path(out), resume=resume, overwrite=overwrite)
        with ranks.joined(choose_device(self.device)):
            labelled = None if labelled_target is None else (labelled_target, None)
            domains = read_domains(self._options, [(source, None) for source in sources], target, labelled)
            plan = make_plan(self.get_params(deep=False), domains)
            run = folder.begin(domains, plan.identity())
            fitted = fit(domains, plan, folder.checkpoints)
            self._adopt(fitted, run)
            if extra_summary:
                self.summary_ |= extra_summary(self)
            assert domains.target is not None
            predictions = prediction_chunks(self.model_.outputs(fitted.target), self.classes_, domains.target.ids)
            findings = fitted.findings()
            if ranks.rank():
                list(map(len, predictions))  # the first process writes what all compute
            else:
                report = render_report(self.summary_, findings, domains.target, domains.layout.named("text"))
                store.save(
                    Path(out), self.model_, self._record(), {store.PREDICTIONS: predictions, store.REPORT: [report]}
                )
                folder.checkpoints.remove()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities (n, classes), calibrated for the target."""
        return np.concatenate(list(self._fitted.outputs(self._fitted.prepare(self._read(X)).rows)))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, of the labels' own type."""
        chunks = self._fitted.outputs(self._fitted.prepare(self._read(X)).rows)
        return np.concatenate([self.model_.task.predictions(chunk) for chunk in chunks])

    def transform(self, X: Any) -> np.ndarray:
        """The adapted features (n, width): those of the model's first network, or else the standardised inputs."""
        return self._fitted.features(self._fitted.prepare(self._read(X)).rows)

    def predict_to_file(self, X: Any, path: PathLike, *, proba: bool = False, overwrite: bool = False) -> int:
        """Write `id,prediction,confidence` as CSV, a chunk at a time, and return the number of rows."""
        path = Path(path)
        check_writable(path.parent)
        if path.is_file() and not overwrite and not holds_predictions(path):
            raise InputError(f"{path} exists and does not hold predictions. Choose another name, or pass --overwrite.")
        data = self._read(X)
        probabilities = self._fitted.outputs(self._fitted.prepare(data).rows)
        write_files(
            path.parent,
            {path.name: prediction_chunks(probabilities, self.classes_, data.ids, with_probabilities=proba)},
        )
        return len(data.inputs)

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Accuracy with its interval, ROC AUC, calibration, figures by class and the confusion matrix."""
        model = self._fitted
        data = read_labelled_batch(self._options, model.layout, X, y)
        batch, notes = model.prepare(data), [*data.notes]
        if model.source and (seen := model.source.overlap.proportion(row_checksums(batch))) >= 0.1:
            notes.append(f"About {seen:.0%} of these rows were training rows, so the scores flatter the model.")
        assert data.labels is not None
        return evaluate(model.outputs(batch.rows), data.labels, self.classes_) | {"notes": notes}

    def save(self, path: PathLike) -> None:
        """Write the model and its summary into a folder, replacing a model that is there."""
        store.save(Path(path), self._fitted, self._record())

    def export(self, path: PathLike) -> float:
        """Write ONNX, and return how far its probabilities were from ours when checked."""
        from acclimate.storage.onnx import export_onnx

        if Path(path).exists() and Path(path).suffix.lower() != ".onnx":
            raise InputError(f"{path} exists and is not an .onnx file. Choose another name.")
        check_writable(Path(path).parent)
        return export_onnx(self._fitted, Path(path))

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError("This AdaptiveClassifier is not fitted yet. Call fit, or load a saved model.")
        return self.model_

    @property
    def _options(self) -> TableOptions:
        return table_options(vars(self))

    def _read(self, X: Any) -> Data:
        return read_batch(self._options, self._fitted.layout, X)

    def _adopt(self, fitted: tuple[Any, ...], run: dict[str, str] | None = None) -> Self:
        """Take on a model and its summary. `run` identifies the fit that a `--resume` would repeat."""
        self.model_: Model = fitted[0]
        self.summary_: dict[str, Any] = fitted[1]
        self.classes_, self._run = self.model_.task.classes, run or {}
        if width := getattr(self.model_.preparation.encoder, "width", None):
            self.n_features_in_ = width
        return self

    def _record(self) -> dict[str, Any]:
        # How this run's files were written, and its device, say nothing about later ones.
        unsaved = ("encoding", "decimal", "date_order", "device", "estimator", *["backbone"] * self.model_.own_backbone)
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in unsaved}
        settings |= {"random_state": self.summary_["seed"]}
        plain = json.loads(
            json.dumps(settings, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        )
        return {"settings": plain, "summary": self.summary_, "run": self._run}
