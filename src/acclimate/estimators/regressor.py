"""The regressor."""

from typing import Any, cast

import numpy as np
from sklearn.base import RegressorMixin

from acclimate.assessment.metrics import evaluate_amounts
from acclimate.estimators.after_fit import AfterFit
from acclimate.tasks.regression import Regression


class AdaptiveRegressor(RegressorMixin, AfterFit):
    """A model of an amount for an unlabelled target, learnt from a labelled source.

    >>> model = AdaptiveRegressor().fit(X, y, X_target=X_new)
    >>> model.predict(X_new), model.summary_["estimated_rmse"]

    It takes the inputs and parameters of `AdaptiveClassifier`, though `metric` and `class_names` mean nothing to it.

    Attributes:
        summary_: What was chosen and how far to trust it, as in `summary.json`.
    """

    _task = Regression.kind

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """The low and high ends (n, 2) that are expected to hold that proportion of the target's amounts.

        >>> low, high = model.predict_interval(X_new, level=0.9).T
        """
        task = cast(Regression, self._fitted.task)
        return task.interval(np.concatenate(list(self._outputs(X))), level)

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """`rmse`, `mae`, `bias`, `r2`, and how often the 90% intervals held.

        >>> model.evaluate(X_new, y_new)["rmse"]
        """
        task = cast(Regression, self._fitted.task)
        chunks, amounts, notes = self._to_score(X, y)
        outputs = np.concatenate(list(chunks))
        return evaluate_amounts(outputs[:, 0], task.interval(outputs, 0.9), amounts) | {"notes": notes}
