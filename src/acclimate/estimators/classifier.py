"""The classifier."""

from typing import Any, cast

import numpy as np
from sklearn.base import ClassifierMixin

from acclimate.assessment.metrics import evaluate
from acclimate.estimators import monitoring, writing
from acclimate.estimators.after_fit import AfterFit
from acclimate.estimators.encoding import blind_order
from acclimate.tasks.classification import Classification


class AdaptiveClassifier(ClassifierMixin, AfterFit):
    """A classifier for an unlabelled target, learnt from a labelled source.

    >>> model = AdaptiveClassifier().fit(X, y, X_target=X_new)
    >>> model.predict(X_new), model.summary_["estimated_accuracy"]

    Inputs are arrays, sparse matrices, tables of any library, lists of paths or strings, PyTorch and Hugging Face data
    sets, or the path of a file or folder.

    Args:
        method: "auto", "source-only", a name such as "alda", "cdan-e+mcc" or "alda:threshold=0.9", or a `Method` class.
        backbone: "auto", a timm or Hugging Face name, a folder, a built-in network, or your own module.
        steps: A network's training steps. None sets them by the source's size.
        batch_size: Its rows per domain in each step.
        random_state: The same seed gives the same model.
        estimator: A scikit-learn estimator or a trained PyTorch classifier of your own, to adapt.
        metric: "accuracy", or "balanced" to choose, decide and estimate for balanced accuracy.
        finetune: Train the backbone. By default a pretrained one is frozen, and your own module is trained.
        device: "auto", "cpu", "cuda", "cuda:1" or "mps".
        recipe: One of the papers' recipes, by name.
        settings: Changes to the training recipe, such as {"rate": 3e-4}.
        label: A table's label column.
        id_column: The column that names its rows.
        ignore: Columns to leave out.
        text: Columns of free text.
        categorical: Columns of categories, even if they are numbers.
        encoding: A text file's encoding, if not UTF-8, UTF-16 or Windows-1252.
        decimal: "." or ",", where a table leaves it open.
        date_order: "day" or "month", for what comes first in 01/02/2024.
        sheet: A workbook's sheet.
        window: Cut a table of samples into signals of this length.
        stride: The samples from one window's start to the next. By default, they do not overlap.
        class_names: What the classes are in words, as a mapping, a list or a file, or "off". By default, the labels.

    Attributes:
        classes_: The sorted classes, and then any that only labelled target rows named.
        summary_: What was chosen and how far to trust it, as in `summary.json`.
    """

    _task = Classification.kind

    @property
    def classes_(self) -> np.ndarray:
        """They order the columns of `predict_proba`.

        >>> model.classes_[model.predict_proba(X_new).argmax(1)]
        """
        return cast(Classification, self._fitted.task).classes

    def predict(self, X: Any, *, unknown: Any = None) -> np.ndarray:
        """Each row's class, of the labels' own type. It warns if the rows have drifted far.

        A prediction never depends on the other rows, unless `unknown` is given: that name goes to rows that fit no
        class, which is judged beside the rest of the batch.

        >>> model.predict(X_new, unknown="other")
        """
        if unknown is None:
            return super().predict(X)
        model, data = self._fitted, self._read(X)
        prepared = self._prepared(data)
        predicted = np.concatenate([model.task.predictions(chunk) for chunk in model.outputs(prepared.rows)])
        alike = np.array(unknown).dtype.kind == predicted.dtype.kind
        return np.where(
            writing.unknown_rows(model, data, prepared), unknown, predicted if alike else predicted.astype(object)
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities (n, classes), calibrated for the target. A row far outside what was seen gets even ones.

        >>> model.predict_proba(X_new).max(1)
        """
        return np.concatenate(list(self._outputs(X)))

    def novelty(self, X: Any) -> np.ndarray:
        """A score for each row: about 0 for one as like its class as any, and higher where no source class fits.

        >>> strangest = model.novelty(X_new).argmax()
        """
        data = self._read(X)
        return monitoring.novelty_of(self._fitted, self._fitted.prepare(data), blind_order(data.inputs)).scores

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Accuracy with its interval, ROC AUC, calibration, figures by class and the confusion matrix.

        >>> model.evaluate(X_new, y_new)["accuracy_interval"]
        """
        outputs, labels, notes = self._to_score(X, y)
        return evaluate(outputs, labels, self.classes_) | {"notes": notes}
