"""Label-free evidence about classifiers, as pure functions of NumPy arrays. They work on any model's outputs.

>>> nearest = neighbours(target_features)
>>> neighbour_agreement(probabilities, nearest)

Probabilities are (rows, classes), and a pool of them is (models, rows, classes).
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

_COLDEST, _HOTTEST = 0.2, 20.0


def neighbours(features: np.ndarray, count: int = 5) -> np.ndarray:
    """Each row's `count` nearest other rows, by the cosine between centred features. Time is quadratic in rows.

    >>> nearest = neighbours(target_features)
    """
    if len(features) == 1:
        return np.zeros((1, 1), int)
    rows = np.asarray(features, np.float32)
    rows = rows - rows.mean(0)
    # The extra feature keeps rows near the centre, and rows of very few features, apart.
    rows = normalize(np.pad(rows, ((0, 0), (0, 1)), constant_values=rows.std()))
    search = NearestNeighbors(n_neighbors=max(1, min(count, len(rows) - 1)), algorithm="brute")
    return search.fit(rows).kneighbors(return_distance=False)


def neighbour_agreement(probabilities: np.ndarray, nearest: np.ndarray) -> float:
    """How often a row and its neighbour get the same class. Predicting one class scores 1, so check for that first.

    >>> neighbour_agreement(probabilities, neighbours(target_features))
    """
    predicted = probabilities.argmax(1)
    return float((predicted[nearest] == predicted[:, None]).mean())


def pool_agreement(probabilities: np.ndarray, pool: Sequence[np.ndarray] | np.ndarray) -> float:
    """How often a model predicts what the pool's mean does.

    >>> pool_agreement(first, [first, second, third])
    """
    return float((probabilities.argmax(1) == sum(pool, np.zeros_like(probabilities)).argmax(1)).mean())


def disagreement(pool: np.ndarray) -> float:
    """The mean total variation distance between a model's probabilities for a row and the pool's mean.

    >>> disagreement(np.stack([first, second]))
    """
    return float(np.abs(pool - pool.mean(0)).sum(2).mean() / 2)


def predicted_shares(probabilities: np.ndarray) -> np.ndarray:
    """The proportion of rows that each class is given.

    >>> predicted_shares(probabilities).max()
    """
    return np.bincount(probabilities.argmax(1), minlength=probabilities.shape[1]) / len(probabilities)


def share_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The proportion of rows that would have to change class: the total variation distance.

    >>> share_distance(predicted_shares(probabilities), source_proportions)
    """
    return float(np.abs(first - second).sum() / 2)


def reweighted(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Bayes' rule, for classes that are `weights` times as common as the model takes them to be.

    >>> reweighted(probabilities, target_proportions / source_proportions)
    """
    weighted = probabilities * weights.astype(probabilities.dtype) + 1e-30
    return weighted / weighted.sum(1, keepdims=True)


def smooth(probabilities: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Probabilities spread among neighbours. Mutual ones count ten times as much, which spares small classes.

    >>> smooth(probabilities, neighbours(target_features)).argmax(1)
    """
    mutual = (nearest[nearest] == np.arange(len(nearest))[:, None, None]).any(2)
    weights = np.where(mutual, 4.0, 0.4).astype(np.float32) / nearest.shape[1]
    graph = csr_array(
        (weights.ravel(), nearest.ravel(), np.arange(0, nearest.size + 1, nearest.shape[1])), shape=(len(nearest),) * 2
    )
    smoothed, total = probabilities, weights.sum(1, keepdims=True) + 1
    for _ in range(15):
        smoothed = (graph @ smoothed + probabilities) / total
    return smoothed


def expected_accuracy(probabilities: np.ndarray, truth: np.ndarray, balanced: bool = False) -> float:
    """A model's accuracy, or balanced accuracy, if the true class of each row followed the probabilities `truth`.

    >>> expected_accuracy(first, (first + second) / 2)
    """
    predicted = probabilities.argmax(1)
    hits = truth[np.arange(len(truth)), predicted]
    if not balanced:
        return float(hits.mean())
    rows = truth.sum(0)
    # A class counts once it is expected to have a row.
    return float(np.average(np.bincount(predicted, hits, len(rows)) / rows.clip(1e-9), weights=rows.clip(max=1)))


def with_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Flatter above 1, and sharper below.

    >>> with_temperature(probabilities, 2.0)
    """
    return softmax(np.log(probabilities.clip(1e-30)) / temperature, axis=1)


def temperature_for(probabilities: np.ndarray, accuracy: float) -> float:
    """The temperature at which the mean confidence equals `accuracy`. It changes no prediction.

    >>> with_temperature(probabilities, temperature_for(probabilities, 0.8))
    """

    def excess(temperature: float) -> float:
        return float(with_temperature(probabilities, temperature).max(1).mean()) - accuracy

    if excess(_COLDEST) <= 0:
        return _COLDEST
    return _HOTTEST if excess(_HOTTEST) >= 0 else float(brentq(excess, _COLDEST, _HOTTEST, xtol=1e-3))


def fitted_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature of least log loss on labelled rows. As in Platt scaling, few rows cannot claim certainty.

    >>> held_out_logits / fitted_temperature(held_out_logits, held_out_labels)
    """
    if not len(labels):
        return 1.0
    rows, doubt = np.arange(len(labels)), 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(logits / np.float32(np.exp(log_temperature)), axis=1).clip(-14)
        return -float((1 - doubt) * logs[rows, labels].mean() + doubt * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=np.log([_COLDEST, 100]), options={"xatol": 0.02}).x))


def separability(source: np.ndarray, target: np.ndarray) -> float:
    """How often the nearest other row is from a row's own domain, with both cut to one size: 0.5 means no shift.

    >>> separability(source_features, target_features)
    """
    size = min(len(source), len(target), 1000)
    rng = np.random.default_rng(0)
    rows = np.concatenate([part[rng.permutation(len(part))[:size]] for part in (source, target)])
    in_target = np.arange(2 * size) >= size
    return float((in_target[neighbours(rows, 1)[:, 0]] == in_target).mean())


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> float:
    """ECE, the mean gap between confidence and accuracy over bins of equal width. This one needs labels.

    >>> calibration_error(probabilities.max(1), probabilities.argmax(1) == labels)
    """
    gaps = np.bincount((confidence * bins).astype(int).clip(max=bins - 1), weights=confidence - correct)
    return float(np.abs(gaps).sum() / len(confidence))
