"""The estimator: the one place that wires readers, encoders, training, the choice and the store together."""

import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from torch import nn

from acclimate import ranks, store
from acclimate.auto.adapt import Outcome, adapt
from acclimate.auto.candidates import AUTO, SOURCE_ONLY, Candidate, check_method
from acclimate.auto.preparing import make_trainer, recipe_for
from acclimate.encoders import Encoder, Photos, choose_encoder
from acclimate.errors import InputError
from acclimate.evaluation import evaluate
from acclimate.files import check_writable, write_files
from acclimate.hardware import choose_device
from acclimate.methods.registry import MethodFactory
from acclimate.model import Model
from acclimate.predictions import holds_predictions, prediction_chunks
from acclimate.readers import read
from acclimate.readers.data import Data, Table, TableOptions, kind_of
from acclimate.readers.domains import Domains, gather_domains, split_by_domain
from acclimate.rows import Rows
from acclimate.runs import RunFolder
from acclimate.training.presets import Preset, find_preset
from acclimate.training.recipes import Recipe

PathLike = str | os.PathLike[str]


class AdaptiveClassifier(ClassifierMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A classifier for an unlabelled target, learnt from a labelled source.

    >>> model = AdaptiveClassifier().fit(X, y, X_target=X_new)
    >>> model.predict(X_new), model.summary_["estimated_accuracy"]

    Inputs are arrays, DataFrames, lists of image paths, lists of strings, or the path of a file or folder.

    Args:
        method: "auto", "source-only", a name such as "alda", "cdan-e+mcc" or "alda:threshold=0.9", or a `Method` class.
        backbone: "auto", a timm or Hugging Face name, a folder, a built-in network, or your own module.
        steps, batch_size: training steps, and rows per domain in each. None chooses them from the source's size.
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
        source = self._read_labelled(X, y, "X")
        anchors = None if X_labelled is None else self._read_labelled(X_labelled, y_labelled, "X_labelled")
        self.fit_domains(self._gather(split_by_domain(*source, domains), X_target, anchors, getattr(y, "name", None)))
        for sentence in self.summary_["warnings"]:
            warnings.warn(sentence, stacklevel=2)
        return self

    def read_domains(self, sources: Sequence[Any], target: Any, labelled_target: Any = None) -> Domains:
        """Read files or folders that carry their labels, once, for any number of `fit_domains` calls."""
        named = [self._read_labelled(source, None, "the source") for source in sources]
        anchors = None if labelled_target is None else self._read_labelled(labelled_target, None, "the labelled target")
        return self._gather(named, target, anchors, None)

    def fit_domains(self, domains: Domains) -> Outcome:
        """Fit, and return what the candidates made of the target."""
        return self._fit(domains, RunFolder(None))[0]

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
            domains = self.read_domains(sources, target, labelled_target)
            outcome, rows = self._fit(domains, folder)
            assert domains.target is not None and rows is not None
            if extra_summary:
                self.summary_ |= extra_summary(self)
            predictions = prediction_chunks(self.model_.probabilities(rows), self.classes_, domains.target.ids)
            findings = outcome.findings()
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
        return np.concatenate(list(self._fitted.probabilities(self._rows(self._read(X)))))

    def predict(self, X: Any) -> np.ndarray:
        chunks = self._fitted.probabilities(self._rows(self._read(X)))
        return self.classes_[np.concatenate([chunk.argmax(1) for chunk in chunks])]

    def transform(self, X: Any) -> np.ndarray:
        """The adapted features (n, width) that the classifier works from."""
        return self._fitted.features(self._rows(self._read(X)))

    def predict_to_file(self, X: Any, path: PathLike, *, proba: bool = False, overwrite: bool = False) -> int:
        """Write `id,prediction,confidence` as CSV, a chunk at a time, and return the number of rows."""
        path = Path(path)
        check_writable(path.parent)
        if path.is_file() and not overwrite and not holds_predictions(path):
            raise InputError(f"{path} exists and does not hold predictions. Choose another name, or pass --overwrite.")
        data = self._read(X)
        probabilities = self._fitted.probabilities(self._rows(data))
        write_files(
            path.parent,
            {path.name: prediction_chunks(probabilities, self.classes_, data.ids, with_probabilities=proba)},
        )
        return len(data.inputs)

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Accuracy, balanced accuracy, macro F1, calibration, per-class figures and the confusion matrix."""
        layout = replace(self._fitted.layout, label=self.label or self._fitted.layout.label)
        origin, data = self._read_labelled(X, y, "X")
        data = layout.labelled(data, origin)
        best = [(chunk.argmax(1), chunk.max(1)) for chunk in self._fitted.probabilities(self._rows(data))]
        assert data.labels is not None
        predicted, confidence = map(np.concatenate, zip(*best, strict=True))
        return evaluate(predicted, confidence, data.labels, self.classes_) | {"notes": data.notes}

    def save(self, path: PathLike) -> None:
        """Write the model and its summary into a folder, replacing a model that is there."""
        store.save(Path(path), self._fitted, self._record())

    def export(self, path: PathLike) -> float:
        """Write ONNX, and return how far its probabilities were from ours when checked."""
        from acclimate.export import export_onnx

        if Path(path).exists() and Path(path).suffix.lower() != ".onnx":
            raise InputError(f"{path} exists and is not an .onnx file. Choose another name.")
        check_writable(Path(path).parent)
        return export_onnx(self._fitted, Path(path))

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError("This AdaptiveClassifier is not fitted yet. Call fit, or load a saved model.")
        return self.model_

    def _options(self) -> TableOptions:
        names = (
            [value] if isinstance(value, str) else value or () for value in (self.ignore, self.text, self.categorical)
        )
        ignore, text, categorical = names
        return TableOptions(
            self.label, self.id_column, ignore, text, categorical, self.encoding, self.decimal, self.date_order
        )

    def _read(self, X: Any) -> Data:
        layout = self._fitted.layout
        return layout.apply(read(X, "X", replace(self._options(), expected=list(layout.roles)), labelled=False))

    def _read_labelled(self, X: Any, y: Any, name: str) -> tuple[str, Data]:
        data = read(X, name, self._options(), labelled=y is None)
        return str(X) if isinstance(X, str | os.PathLike) else name, data if y is None else replace(data, labels=y)

    def _rows(self, data: Data) -> Rows:
        model = self._fitted
        if (kind := kind_of(data.inputs)) != model.preparation.encoder.reads:
            raise InputError(
                f"This model was fitted on {model.preparation.encoder.reads} input, but was given {kind} input."
            )
        return model.preparation.rows(data.inputs, model.device)

    def _gather(
        self, sources: list[tuple[str, Data]], target: Any, anchors: tuple[str, Data] | None, y_name: Any
    ) -> Domains:
        source = sources[0][1].inputs
        options = replace(self._options(), expected=list(source.columns) if isinstance(source, Table) else ())
        unlabelled = None if target is None else read(target, "X_target", options, labelled=False)
        return gather_domains(sources, unlabelled, anchors, options, y_name)

    def _fit(self, domains: Domains, folder: RunFolder) -> tuple[Outcome, Rows | None]:
        preset = find_preset(self.recipe) if self.recipe else None
        method = preset.method if preset and self.method == "auto" else self.method
        method = check_method(method)
        if domains.target is None and method not in (AUTO, SOURCE_ONLY):
            raise InputError("Adapting needs unlabelled data: call fit(X, y, X_target=...).")
        own = self.backbone if isinstance(self.backbone, nn.Module) else None
        encoder, recipe = self._plan(domains, preset)
        device, seed = choose_device(self.device), self._seed()

        self._run = folder.identify(
            domains, [Candidate(method).name, asdict(encoder), asdict(recipe), seed, ranks.size()]
        )
        trainer, rows, order = make_trainer(domains, encoder, own, recipe, device, seed, folder.checkpoints)
        folder.checkpoints.begin(self._run)
        outcome = adapt(trainer, method, domains.classes, order, has_target=rows is not None)
        model = Model(
            domains.classes, domains.layout, trainer.preparation, recipe.neck, outcome.ensemble, own is not None
        )
        facts = {
            "data": encoder.describe(),
            "source_rows": [len(labels) for labels in domains.labels],
            "target_rows": len(rows) if rows else 0,
            "steps": recipe.steps,
            "batch_size": recipe.batch_size,
            "seed": seed,
            "notes": domains.notes,
        }
        self._adopt(model, outcome.summary | facts)
        return outcome, rows

    def _plan(self, domains: Domains, preset: Preset | None) -> tuple[Encoder, Recipe]:
        """The defaults for this data, or a preset's, under whatever the user set."""
        backbone = preset.backbone if preset and self.backbone == "auto" else self.backbone
        name = None if isinstance(backbone, nn.Module) else str(backbone)
        finetune = self.finetune or (preset is not None and preset.finetune)
        encoder = choose_encoder(domains.sources, domains.layout.roles, name, finetune)
        budget = {"steps": self.steps, "batch_size": self.batch_size}
        settings = {**(self.settings or {}), **{key: value for key, value in budget.items() if value is not None}}
        recipe = (preset.recipe if preset else recipe_for(encoder, domains)).with_settings(settings)
        if isinstance(encoder, Photos) and encoder.finetune:
            encoder = replace(encoder, ten_crop=recipe.ten_crop)
        return encoder, recipe

    def _adopt(self, model: Model, summary: dict[str, Any]) -> None:
        self.model_, self.summary_, self.classes_ = model, summary, model.classes
        if width := getattr(model.preparation.encoder, "width", None):
            self.n_features_in_ = width

    def _seed(self) -> int:
        state: Any = self.random_state
        if state is None or isinstance(state, np.random.RandomState):
            return int(ranks.from_first(torch.tensor((state or np.random.RandomState()).randint(2**31))))
        if not isinstance(state, Integral) or not 0 <= int(state) < 2**63:
            raise InputError(f"The seed must be a whole number of at least 0, not {state!r}.")
        return int(state)

    def _record(self) -> dict[str, Any]:
        # How this run's files were written, and its device, say nothing about later ones.
        unsaved = ("encoding", "decimal", "date_order", "device")
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in unsaved}
        settings |= {"random_state": self.summary_["seed"]}
        if self.model_.own_backbone:
            del settings["backbone"]
        plain = json.loads(
            json.dumps(settings, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        )
        return {"settings": plain, "summary": self.summary_, "run": self._run}


def load(path: PathLike, *, backbone: nn.Module | None = None, device: str = "auto") -> AdaptiveClassifier:
    """Open a saved model. One that was fitted with your own module needs an instance of it as `backbone`."""
    model, record = store.load(Path(path), backbone)
    model.ensemble.to(choose_device(device))
    estimator = AdaptiveClassifier(device=device)
    known = estimator.get_params()
    estimator.set_params(**{name: value for name, value in record["settings"].items() if name in known})
    if backbone is not None:
        estimator.backbone = backbone
    estimator._run = record["run"]
    estimator._adopt(model, record["summary"])
    return estimator
