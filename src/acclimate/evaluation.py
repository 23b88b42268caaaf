"""Scoring a finished model against labels."""

from collections import Counter
from typing import Any

import numpy as np

from acclimate import scores
from acclimate.readers.labels import match_labels


def evaluate(predicted: np.ndarray, confidence: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """`predicted` holds indices into `classes`. A label that is not among them counts as an error."""
    truth = match_labels(labels, classes)
    indices, firsts = np.unique(truth, return_index=True)
    names = dict(zip(indices.tolist(), map(str, labels[firsts]), strict=True)) | dict(enumerate(map(str, classes)))
    correct = predicted == truth
    support, claimed, hits = (
        np.bincount(part, minlength=max(names) + 1) for part in (truth, predicted, truth[correct])
    )
    recall, precision, f1 = hits / support.clip(1), hits / claimed.clip(1), 2 * hits / (support + claimed).clip(1)
    seen = np.flatnonzero(support + claimed)
    confusion: dict[str, dict[str, int]] = {}
    for (row, column), count in sorted(Counter(zip(truth.tolist(), predicted.tolist(), strict=True)).items()):
        confusion.setdefault(names[row], {})[names[column]] = count
    return {
        "accuracy": float(correct.mean()),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "macro_f1": float(f1[seen].mean()),
        "n": len(truth),
        "calibration_error": scores.calibration_error(confidence, correct),
        "unknown_labels": [names[index] for index in indices if index >= len(classes)],
        "per_class": {
            names[k]: {
                "n": int(support[k]),
                "precision": float(precision[k]),
                "recall": float(recall[k]),
                "f1": float(f1[k]),
            }
            for k in seen
        },
        "confusion": confusion,
    }


def mistakes(confusion: dict[str, dict[str, int]]) -> list[tuple[str, str, int]]:
    """Each true class, a class that it was taken for, and on how many rows."""
    return [(truth, name, count) for truth, row in confusion.items() for name, count in row.items() if name != truth]
