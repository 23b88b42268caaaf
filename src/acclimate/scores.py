"""Label-free evidence about classifiers, as pure functions of NumPy arrays. They work on any model's outputs.

>>> nearest = neighbours(target_features)
>>> neighbour_agreement(probabilities, nearest)

Probabilities are (rows, classes), and a pool of them is (models, rows, classes).
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import softmax

_PAIRS_AT_ONCE = 2**24
_COLDEST, _HOTTEST = 0.2, 20.0


def neighbours(features: np.ndarray, count: int = 5) -> np.ndarray:
    """Each row's `count` nearest other rows, by the cosine between centred features. Time is quadratic in rows."""
    rows = torch.tensor(np.asarray(features), dtype=torch.float32)
    rows = rows - rows.mean(0)
    # The extra feature keeps rows near the centre, and rows of very few features, apart.
    rows = torch.nn.functional.normalize(
        torch.nn.functional.pad(rows, (0, 1), value=float(rows.square().mean().sqrt()))
    )
    step, nearest = max(1, _PAIRS_AT_ONCE // len(rows)), []
    for start in range(0, len(rows), step):
        similarity = rows[start : start + step] @ rows.T
        similarity.diagonal(start).fill_(-2)
        nearest.append(similarity.topk(max(1, min(count, len(rows) - 1))).indices)
    return torch.cat(nearest).numpy()


def neighbour_agreement(probabilities: np.ndarray, nearest: np.ndarray) -> float:
    """How often a row and its neighbour get the same class. Predicting one class scores 1, so check for that first."""
    predicted = probabilities.argmax(1)
    return float((predicted[nearest] == predicted[:, None]).mean())


def pool_agreement(probabilities: np.ndarray, pool: Sequence[np.ndarray] | np.ndarray) -> float:
    """How often a model predicts what the pool's mean does."""
    return float((probabilities.argmax(1) == sum(pool, np.zeros_like(probabilities)).argmax(1)).mean())


def predicted_shares(probabilities: np.ndarray) -> np.ndarray:
    return np.bincount(probabilities.argmax(1), minlength=probabilities.shape[1]) / len(probabilities)


def share_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The share of rows that would have to change class: the total variation distance."""
    return float(np.abs(first - second).sum() / 2)


def smooth(probabilities: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Probabilities spread among neighbours. Mutual ones count ten times as much, which spares small classes."""
    mutual = (nearest[nearest] == np.arange(len(nearest))[:, None, None]).any(2)
    weights = np.where(mutual, 4.0, 0.4).astype(np.float32) / nearest.shape[1]
    graph = csr_array(
        (weights.ravel(), nearest.ravel(), np.arange(0, nearest.size + 1, nearest.shape[1])), shape=(len(nearest),) * 2
    )
    smoothed = probabilities
    for _ in range(15):
        smoothed = (graph @ smoothed + probabilities) / (weights.sum(1, keepdims=True) + 1)
    return smoothed


def expected_accuracy(probabilities: np.ndarray, judge: np.ndarray) -> float:
    """A model's accuracy, if the true class of each row followed the `judge`'s probabilities."""
    return float(judge[np.arange(len(judge)), probabilities.argmax(1)].mean())


def skill(accuracy: float, n_classes: int) -> float:
    """Accuracy on a scale from 0, for guessing, to 1."""
    return max(0.0, (accuracy * n_classes - 1) / (n_classes - 1))


def with_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(np.log(probabilities.clip(1e-30)) / temperature, axis=1)


def temperature_for(probabilities: np.ndarray, accuracy: float) -> float:
    """The temperature at which the mean confidence equals `accuracy`. It changes no prediction."""

    def excess(temperature: float) -> float:
        return float(with_temperature(probabilities, temperature).max(1).mean()) - accuracy

    if excess(_COLDEST) <= 0:
        return _COLDEST
    return _HOTTEST if excess(_HOTTEST) >= 0 else float(brentq(excess, _COLDEST, _HOTTEST, xtol=1e-3))


def separability(source: np.ndarray, target: np.ndarray) -> float:
    """How often the nearest other row is from a row's own domain, with both cut to one size: 0.5 means no shift."""
    size = min(len(source), len(target), 1000)
    rng = np.random.default_rng(0)
    rows = np.concatenate([part[rng.permutation(len(part))[:size]] for part in (source, target)])
    in_target = np.arange(2 * size) >= size
    return float((in_target[neighbours(rows, 1)[:, 0]] == in_target).mean())


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> float:
    """ECE, the mean gap between confidence and accuracy over bins of equal width. This one needs labels."""
    gaps = np.bincount((confidence * bins).astype(int).clip(max=bins - 1), weights=confidence - correct)
    return float(np.abs(gaps).sum() / len(confidence))
