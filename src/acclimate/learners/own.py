"""A scikit-learn estimator of the user's own, taught the target by the adapted model."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import clone, is_classifier, is_regressor
from torch import Tensor

from acclimate.learners.base import Calibrated, Predictor
from acclimate.learners.committee import Committee, fit_committee
from acclimate.profiles.source import SourceProfile
from acclimate.runtime.errors import InputError, first_line, listed
from acclimate.training.folds import splits

# skops trusts NumPy and scikit-learn's estimators by itself. These are the plain data that well-known ones hold.
_TRUSTED = {
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
}


class OwnEstimator(Predictor):
    kind = "own"

    def __init__(self, estimator: Any, holds_rows: bool = False) -> None:
        super().__init__()
        self.estimator, self.holds_rows = estimator, holds_rows

    def forward(self, vectors: Tensor) -> Tensor:
        rows = vectors.cpu().numpy().astype(np.float64)
        if is_regressor(self.estimator):
            logits = self.estimator.predict(rows).reshape(-1, 1)
        elif hasattr(self.estimator, "predict_proba"):
            logits = np.log(self.estimator.predict_proba(rows).clip(1e-6))
        elif hasattr(self.estimator, "decision_function"):
            margins = self.estimator.decision_function(rows)
            logits = np.stack([-margins, margins], axis=1) / 2 if margins.ndim == 1 else margins
        else:
            logits = self.estimator.predict(rows)[:, None] == self.estimator.classes_
        return torch.tensor(logits, dtype=torch.float32, device=vectors.device)

    def saved(self) -> dict[str, Any]:
        name = type(self.estimator).__name__
        if self.holds_rows:
            raise InputError(
                f"This model cannot be saved: {name} keeps rows of your data, which a saved model never holds."
            )
        content = _skops().dumps(self.estimator)
        if unknown := _untrusted(content):
            raise InputError(
                f"This model cannot be saved: opening {name} again would run {listed(unknown)}, unchecked."
            )
        return {"skops": torch.frombuffer(bytearray(content), dtype=torch.uint8)}

    @classmethod
    def restored(cls, saved: dict[str, Any], context: Any) -> Self:
        content = saved["skops"].numpy().tobytes()
        if unknown := _untrusted(content):
            raise InputError(f"This model holds an estimator that would run {listed(unknown)}, so it was not opened.")
        return cls(_skops().loads(content, trusted=_skops().get_untrusted_types(data=content)))


def check_estimator(estimator: Any, *, amounts: bool, on_vectors: bool) -> None:
    fits = is_regressor if amounts else is_classifier
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__") or not fits(estimator):
        kind = "regressor, such as Ridge()" if amounts else "classifier, such as LogisticRegression(), or an nn.Module"
        raise InputError(f"estimator must be a scikit-learn {kind}.")
    if not on_vectors:
        raise InputError("An estimator of your own needs fixed features. Use a frozen backbone, without finetune.")


def fit_on_source(estimator: Any, vectors: np.ndarray, labels: np.ndarray, seed: int) -> Predictor:
    """Fitted on all rows, and calibrated by the predictions of folds."""
    folds: Committee = fit_committee(
        [lambda *data: fitted_copy(estimator, *data)], vectors, labels, splits(vectors, labels, 3, seed), seed
    )
    member: Any = folds.predictor.base
    return Calibrated(fitted_copy(estimator, vectors, labels, seed), member.members[0].temperature)


def fit_on_target(
    estimator: Any,
    source: tuple[np.ndarray, np.ndarray],
    target: tuple[np.ndarray, np.ndarray],
    profile: SourceProfile,
    seed: int,
) -> Predictor:
    """Fitted on the target's rows with the classes that the adapted model gives them, and on the source's rows.

    Each source class is moved to where it lies in the target, or the two would teach different boundaries.
    """
    (vectors, labels), (new, probabilities) = source, target
    pseudo_labels = probabilities.argmax(1)
    alignment = profile.alignment(new, probabilities.mean(0))
    moved = (vectors - alignment.shift) / alignment.scale
    for label in np.unique(pseudo_labels):
        here = new[pseudo_labels == label]
        moved[labels == label] += (here.mean(0) - moved[labels == label].mean(0)) * len(here) / (len(here) + 10)
    return fitted_copy(estimator, np.concatenate([moved, new]), np.concatenate([labels, pseudo_labels]), seed)


def fitted_copy(estimator: Any, vectors: np.ndarray, labels: np.ndarray, seed: int) -> OwnEstimator:
    copy, rows = clone(estimator), vectors.astype(np.float64)
    unseeded = [name for name, value in copy.get_params().items() if name.endswith("random_state") and value is None]
    try:
        copy.set_params(**dict.fromkeys(unseeded, seed % 2**31)).fit(rows, labels)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"{type(estimator).__name__} cannot be fitted on the standardised features that it is given here: "
            f"{first_line(error)}"
        ) from error
    return OwnEstimator(copy, _holds_rows(copy, len(vectors), set()))


def _holds_rows(value: Any, n_rows: int, seen: set[int]) -> bool:
    """Whether anything in an estimator is a support vector, or a matrix with a row for each training row."""
    if id(value) in seen or isinstance(value, type):
        return False
    seen.add(id(value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.ndim == 2 and len(value) == n_rows
    if hasattr(value, "get_params"):
        return bool({"support_vectors_", "n_samples_fit_"} & set(vars(value))) or _holds_rows(vars(value), n_rows, seen)
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | np.ndarray) else ()
    return any(_holds_rows(part, n_rows, seen) for part in parts)


def _untrusted(content: bytes) -> list[str]:
    def is_known(name: str) -> bool:
        return name in _TRUSTED or (name.startswith("sklearn.") and name.rpartition(".")[2].lstrip("_")[:1].isupper())

    return [name for name in _skops().get_untrusted_types(data=content) if not is_known(name)]


def _skops() -> Any:
    try:
        import skops.io
    except ImportError as error:
        raise InputError(
            "An estimator of your own is saved with skops. Install acclimate again as '.[skops]'."
        ) from error
    return skops.io
