"""What the classifier and the regressor share: scikit-learn's interface over reading, fitting and storing."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from torch import nn

from acclimate.encoders.preparation import Prepared
from acclimate.estimators import fitting, monitoring, writing
from acclimate.estimators.plan import make_plan
from acclimate.estimators.reading import UNLABELLED_ROWS, read_batch, read_domains, read_labelled, table_options
from acclimate.estimators.target import row_checksums
from acclimate.methods.registry import MethodFactory
from acclimate.readers.data import Data, TableOptions
from acclimate.readers.domains import Domains
from acclimate.runtime import ranks
from acclimate.runtime.errors import AcclimateWarning, InputError, Quoting
from acclimate.runtime.files import check_writable, locked
from acclimate.runtime.hardware import choose_device
from acclimate.storage import folder as store
from acclimate.storage.model import Model
from acclimate.storage.runs import RunFolder

PathLike = str | os.PathLike[str]
_READING = ("encoding", "decimal", "date_order", "sheet")


class AdaptiveEstimator(TransformerMixin, BaseEstimator):
    _task: ClassVar[str]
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
        finetune: bool | None = None,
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
        sheet: str | Sequence[str] | None = None,
        window: int | None = None,
        stride: int | None = None,
        class_names: Any = None,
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
        self.sheet = sheet
        self.window = window
        self.stride = stride
        self.class_names = class_names

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_target: Any = None,
        *,
        domains: Any = None,
        target_domain: Any = None,
        X_labelled: Any = None,
        y_labelled: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from the source `X` with labels `y`, for the unlabelled `X_target`.

        >>> model.fit(X, y, X_target=X_new)
        >>> model.fit("clinics.csv", domains="site", target_domain="north")

        Args:
            X: The source. Its labels may be left out of `y` where a file, folder or data set carries them.
            y: Its labels.
            X_target: The target, whose labels are not read. By default, any rows of `X` that have no label.
            domains: Each source row's domain, or the name of a column that holds them.
            target_domain: The value of that column whose rows are the target.
            X_labelled: A few labelled rows of the target, or a file that `suggest` wrote and someone filled in.
            y_labelled: Their labels.
            sample_weight: Source rows are repeated in proportion to these.
        """
        labelled = None if X_labelled is None else (X_labelled, y_labelled)
        read = read_domains(
            self._options,
            [(X, y)],
            X_target,
            labelled,
            domains,
            target_domain=target_domain,
            task=self._task,
            sample_weight=sample_weight,
        )
        self._adopt(fitting.fit(read, make_plan(self.get_params(deep=False), read)))
        _warn(self.summary_["warnings"])
        return self

    def fit_to_folder(
        self,
        out: PathLike,
        sources: Sequence[Any],
        target: Any = None,
        *,
        labelled_target: Any = None,
        domain: str | None = None,
        target_domain: str | None = None,
        resume: bool = False,
        overwrite: bool = False,
        extra_summary: Callable[[Self], dict[str, Any]] | None = None,
    ) -> Self:
        """What the `fit` command does: checkpoint while training, then write the model, predictions and report.

        With no `target` or `target_domain`, the rows whose label is empty are the target.

        >>> model.fit_to_folder("run", ["clinic_a.csv"], "clinic_b.csv")
        """
        with RunFolder(Path(out), resume=resume, overwrite=overwrite) as folder:
            domains = self._read_for_folder(sources, target, labelled_target, domain, target_domain, self._task)
            return self._fit_in(folder, domains, target, extra_summary)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's prediction, which never depends on the other rows. It warns if they have drifted far.

        >>> model.predict(X_new)
        """
        return np.concatenate([self._fitted.task.predictions(chunk) for chunk in self._outputs(X)])

    def transform(self, X: Any) -> np.ndarray:
        """The adapted features (n, width): those of the model's first network, or else the standardised inputs.

        >>> model.transform(X_new)
        """
        return self._fitted.features(self._fitted.prepare(self._read(X)).rows)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names for the columns of `transform`, as `set_output` needs.

        >>> model.set_output(transform="pandas").transform(X_new)
        """
        return np.array([f"{type(self).__name__.lower()}{at}" for at in range(self._fitted.width)], dtype=object)

    def predict_to_file(
        self, X: Any, path: PathLike, *, proba: bool = False, unknown: str | None = None, overwrite: bool = False
    ) -> int:
        """What the `predict` command does. It writes CSV a chunk at a time, and returns the number of rows.

        >>> model.predict_to_file("march.csv", "predictions.csv")
        """
        writing.check_predictions_path(Path(path), overwrite)
        data = self._read(X)
        writing.write_predictions(Path(path), self._fitted, data, self._prepared(data), proba, unknown)
        return len(data.inputs)

    def save(self, path: PathLike) -> None:
        """Write the model and its summary into a folder, replacing a model that is there, and its report.

        >>> model.save("run")
        """
        with locked(Path(path)):
            store.save(Path(path), self._fitted, self._record())

    def export(self, path: PathLike, *, overwrite: bool = False) -> float:
        """Write ONNX, and return how far its outputs were from ours when checked.

        >>> model.export("model.onnx")
        """
        from acclimate.storage.onnx import export_onnx

        if Path(path).exists() and Path(path).suffix.lower() != ".onnx":
            raise InputError(f"{path} exists and is not an .onnx file. Choose another name.")
        if not overwrite and any(map(os.path.exists, (path, f"{path}.data"))):
            raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
        check_writable(Path(path).parent)
        return export_onnx(self._fitted, Path(path))

    def to_module(self) -> nn.Module:
        """The model as a plain `nn.Module` on the CPU.

        Where `estimator` was a trained PyTorch classifier, it is a copy of that with adapted weights, and gives logits.
        Otherwise it takes and gives what the ONNX graph does.

        >>> adapted = AdaptiveClassifier(estimator=network).fit(source, X_target=target).to_module()
        """
        return writing.as_module(
            self._fitted, self.estimator if isinstance(self.estimator, nn.Module) else self.backbone
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit, or load a saved model.")
        return self.model_

    @property
    def _options(self) -> TableOptions:
        return table_options(vars(self))

    def _read(self, X: Any) -> Data:
        return self._noted(self._fitted.layout.apply(read_batch(self._options, self._fitted.layout, X)))

    def _noted(self, data: Data) -> Data:
        """Notes on reading are logged, and the command prints them."""
        for note in data.notes:
            writing.LOG.info(note)
        return data

    def _prepared(self, data: Data) -> Prepared:
        prepared = self._fitted.prepare(data)
        _warn(monitoring.quick_warnings(self._fitted, prepared))
        return prepared

    def _outputs(self, X: Any) -> Iterable[np.ndarray]:
        return self._fitted.outputs(self._prepared(self._read(X)).rows)

    def _to_score(self, X: Any, y: Any) -> tuple[Iterable[np.ndarray], np.ndarray, list[str]]:
        """The outputs for labelled rows, their labels, and notes."""
        model = self._fitted
        origin, data = read_labelled(X, y, "X", replace(self._options, expected=list(model.layout.roles)))
        data = replace(model.layout, label=self.label or model.layout.label).labelled(data, origin)
        batch, notes = model.prepare(data), [*data.notes]
        if model.source and model.target:
            checksums = row_checksums(batch)
            seen = model.source.overlap.proportion(checksums) + np.isin(checksums, model.target.labelled).mean()
            if seen >= 0.1:
                notes.append(
                    f"About {min(seen, 1):.0%} of these rows were training rows, so the scores flatter the model."
                )
        assert data.labels is not None
        return model.outputs(batch.rows), data.labels, notes

    def _read_for_folder(
        self,
        sources: Sequence[Any],
        target: Any,
        labelled: Any,
        domain: str | None,
        target_domain: str | None,
        task: str | None,
    ) -> Domains:
        target = UNLABELLED_ROWS if target is None and target_domain is None else target
        given = [(source, None) for source in sources]
        return read_domains(
            self._options,
            given,
            target,
            None if labelled is None else (labelled, None),
            domain,
            target_domain=target_domain,
            task=task,
        )

    def _fit_in(
        self,
        folder: RunFolder,
        domains: Domains,
        target: Any,
        extra_summary: Callable[[Self], dict[str, Any]] | None = None,
    ) -> Self:
        with ranks.joined(choose_device(self.device)):
            plan = make_plan(self.get_params(deep=False), domains)
            run = folder.begin(domains, plan.identity())
            if folder.finished:
                writing.LOG.info(f"The run in {folder.path} had already finished, and nothing was changed.")
                model, record = store.load(folder.path, plan.own_backbone)
                return self._adopt((model.to(plan.device), record["summary"]), run)
            fitted = fitting.fit(domains, plan, folder.checkpoints)
            self._adopt(fitted, run)
            if extra_summary:
                self.summary_ |= extra_summary(self)
            assert domains.target is not None
            writing.write_run(folder.path, fitted, self._record(), domains.target, target)
            folder.checkpoints.remove()
        return self

    def _adopt(self, fitted: tuple[Any, ...], run: dict[str, str] | None = None) -> Self:
        """Take on a model and its summary. `run` identifies the fit that a `--resume` would repeat."""
        self.model_: Model = fitted[0]
        self.summary_: dict[str, Any] = fitted[1]
        self._run, names = run or {}, list(self.model_.layout.roles)
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if width := len(names) or getattr(self.model_.preparation.encoder, "width", None):
            self.n_features_in_ = width
        if names and not all(map(str.isdigit, names)):
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def _record(self) -> dict[str, Any]:
        # The layout holds what is worth keeping of how files were written. A device says nothing about later runs.
        unsaved = (*_READING, "device", "estimator", "class_names", *["backbone"] * self.model_.own_backbone)
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in unsaved}
        settings |= {"random_state": self.summary_["seed"]}
        plain = json.loads(
            json.dumps(settings, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        )
        said = {
            key: [line.unquoted() if isinstance(line, Quoting) else line for line in self.summary_[key]]
            for key in ("notes", "warnings")
        }
        return {"settings": plain, "summary": self.summary_ | said, "run": self._run}


def _warn(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        warnings.warn(sentence, AcclimateWarning, stacklevel=3)
