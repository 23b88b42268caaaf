"""What a fitted model does for a new batch, from the saved folder alone: check, suggest, audit and adapt."""

import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from acclimate.estimators import fitting, labelling, monitoring, writing
from acclimate.estimators.base import AdaptiveEstimator, PathLike
from acclimate.estimators.plan import whole_seed
from acclimate.estimators.reading import given_labels, labelled_rows, read_batch
from acclimate.readers.data import Data
from acclimate.runtime.errors import InputError
from acclimate.storage.runs import RunFolder


class AfterFit(AdaptiveEstimator):
    def check(self, X: Any, *, by: Any = None) -> dict[str, Any]:
        """Whether a batch has drifted from what the model was fitted for, in which columns, and what that may cost.

        >>> result = model.check(X_march)
        >>> result["drifted"], result["columns"], result["estimated_accuracy"], result["estimated_accuracy_range"]

        Args:
            X: The batch.
            by: A date or group column, or a value for each row. `result["groups"]` then has each part's result.
        """
        model = self._fitted
        model.records("check")
        data = read_batch(self._options, model.layout, X)
        groups = {} if by is None else monitoring.groups_of(data, by)
        result = monitoring.check(model, self.summary_, model.layout.apply(data))
        parts = [
            {"group": name}
            | monitoring.check(
                model, self.summary_, model.layout.apply(Data(data.inputs, ids=data.row_names).subset(rows))
            )
            for name, rows in groups.items()
        ]
        return result if by is None else result | {"groups": parts}

    def suggest(self, X: Any, n: int = 50, purpose: str = "training", random_state: int | None = 0) -> np.ndarray:
        """The positions in `X` of the rows most worth labelling, best first.

        >>> rows = model.suggest(X_new, 50)

        Args:
            X: The batch.
            n: How many rows.
            purpose: "training" picks rows to `adapt` with, and "audit" draws rows to `audit` with.
            random_state: The same seed gives the same rows.
        """
        return labelling.suggest(self._fitted, self.summary_, self._read(X), n, purpose, whole_seed(random_state))

    def suggest_to_file(
        self,
        X: Any,
        path: PathLike,
        n: int = 50,
        purpose: str = "training",
        random_state: int | None = 0,
        *,
        overwrite: bool = False,
    ) -> list[Path]:
        """What the `suggest` command does. It returns the CSV, and for images and sounds a page to label them on.

        >>> model.suggest_to_file("photos/new", "to-label.csv", 50)
        """
        writing.refuse_existing([Path(path), Path(path).with_suffix(".html")], overwrite)
        batch = self._read(X)
        rows = labelling.suggest(self._fitted, self.summary_, batch, n, purpose, whole_seed(random_state))
        return writing.write_suggestions(Path(path), self._fitted, batch, rows)

    def audit(self, X: Any, rows: Any = None, labels: Any = None) -> dict[str, Any]:
        """The accuracy or error on all of `X`, with a 95% `interval`, and whether adapting beat source-only.

        >>> rows = model.suggest(X_new, 100, purpose="audit")
        >>> model.audit(X_new, rows, labels)["interval"]

        Args:
            X: The batch that the rows were drawn from.
            rows: What `suggest` drew for an audit.
            labels: Their labels, with None for any left blank. Without `rows`, the file that `suggest` wrote.
        """
        batch = self._read(X)
        return labelling.audit(
            self._fitted, self.summary_, batch, given_labels(self._options, self._fitted.layout, batch, rows, labels)
        )

    def adapt(self, X: Any, rows: Any = None, labels: Any = None) -> Self:
        """A new model for the target `X`, made without the source's rows. This one is unchanged.

        >>> march = model.adapt(X_march)
        >>> taught = model.adapt(X_new, rows, labels)

        Args:
            X: The new target.
            rows: The positions in `X` of any labelled rows.
            labels: Their labels, which may name a new class. Without `rows`, a file that `suggest` wrote.
        """
        return copy.copy(self)._adopt(self._adapted(self._read(X), rows, labels))

    def adapt_to_folder(self, out: PathLike, target: Any, labels: Any = None, *, overwrite: bool = False) -> Self:
        """What the `adapt` command does: write the new model, its predictions and its report.

        >>> model.adapt_to_folder("march", "march.csv", "to-label.csv")
        """
        with RunFolder(Path(out), overwrite=overwrite) as folder:
            batch = self._fitted.layout.apply(read_batch(self._options, self._fitted.layout, target))
            fitted = self._adapted(batch, None, labels)
            adapted = copy.copy(self)._adopt(fitted)
            writing.write_run(folder.path, fitted, adapted._record(), batch, target)
        return adapted

    def _adapted(self, batch: Data, rows: Any, labels: Any) -> fitting.Fit:
        model = self._fitted
        model.records("adapt")
        if rows is not None and labels is None:
            raise InputError("rows need their labels.")
        sheet = None if labels is None else given_labels(self._options, model.layout, batch, rows, labels)
        return fitting.adapt(model, self.summary_, batch, labelled_rows(batch, sheet) if sheet else None)
