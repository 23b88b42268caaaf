"""Scoring a finished model against labels."""

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn import metrics

from acclimate import scores
from acclimate.readers.data import spread
from acclimate.readers.labels import match_labels

_MOST_PROBABILITIES = 20_000_000


def evaluate(chunks: Iterable[np.ndarray], labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """`chunks` are the rows' probabilities, in order. A label that is not among `classes` counts as an error."""
    truth = match_labels(labels, classes)
    ranked = np.zeros(len(truth), bool)
    ranked[spread(len(truth), _MOST_PROBABILITIES // len(classes))] = True
    parts, start = [], 0
    for chunk in chunks:
        parts.append((chunk.argmax(1), chunk.max(1), chunk[ranked[start : start + len(chunk)]]))
        start += len(chunk)
    predicted, confidence, probabilities = map(np.concatenate, zip(*parts, strict=True))

    indices, firsts = np.unique(truth, return_index=True)
    names = dict(zip(indices.tolist(), map(str, labels[firsts]), strict=True)) | dict(enumerate(map(str, classes)))
    seen, correct = np.union1d(truth, predicted), predicted == truth
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it doubts that many classes are classes
        precision, recall, f1, support = metrics.precision_recall_fscore_support(
            truth, predicted, labels=seen, zero_division=0
        )
    confusion: dict[str, dict[str, int]] = {}
    for (row, column), count in sorted(Counter(zip(truth.tolist(), predicted.tolist(), strict=True)).items()):
        confusion.setdefault(names[row], {})[names[column]] = count
    interval = binomtest(int(correct.sum()), len(truth)).proportion_ci(method="wilson")
    return {
        "accuracy": float(correct.mean()),
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "majority_class_accuracy": float(support.max() / len(truth)),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "macro_f1": float(f1.mean()),
        **_probability_scores(probabilities, truth[ranked]),
        "n": len(truth),
        "calibration_error": scores.calibration_error(confidence, correct),
        "unknown_labels": [names[index] for index in indices if index >= len(classes)],
        "per_class": {
            names[k]: {"n": int(n), "precision": float(p), "recall": float(r), "f1": float(f)}
            for k, n, p, r, f in zip(seen, support, precision, recall, f1, strict=True)
        },
        "confusion": confusion,
    }


def _probability_scores(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, float | None]:
    """As in scikit-learn: of two classes the second is positive, and of more each is set against the rest."""
    n_classes = probabilities.shape[1]
    is_class = truth[:, None] == np.arange(n_classes)
    scored = [k for k in ([1] if n_classes == 2 else range(n_classes)) if 0 < is_class[:, k].sum() < len(truth)]
    ranking = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    brier = np.square(probabilities - is_class).sum(1).mean() + np.mean(truth >= n_classes)
    return {
        name: float(np.mean([score(is_class[:, k], probabilities[:, k]) for k in scored])) if scored else None
        for name, score in ranking.items()
    } | {"brier": float(brier / (2 if n_classes == 2 else 1))}


def mistakes(confusion: dict[str, dict[str, int]]) -> list[tuple[str, str, int]]:
    """Each true class, a class that it was taken for, and on how many rows."""
    return [(truth, name, count) for truth, row in confusion.items() for name, count in row.items() if name != truth]


def evaluate_amounts(predicted: np.ndarray, interval: np.ndarray, amounts: np.ndarray) -> dict[str, Any]:
    """`interval` is each row's at 90%."""
    return {
        "rmse": float(metrics.root_mean_squared_error(amounts, predicted)),
        "mae": float(metrics.mean_absolute_error(amounts, predicted)),
        "bias": float(np.mean(predicted - amounts)),
        "r2": float(metrics.r2_score(amounts, predicted)) if len(amounts) > 1 else None,
        "deviation": float(amounts.std()),
        "interval_coverage": float(np.mean((interval[:, 0] <= amounts) & (amounts <= interval[:, 1]))),
        "n": len(amounts),
    }
