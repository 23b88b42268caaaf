"""The rows whose labels would teach a model most."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances

_MOST_DIRECTIONS = 64


def worth_labelling(vectors: np.ndarray, doubt: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The row at the heart of each cluster, where doubtful rows weigh more. The heaviest clusters come first.

    This is CLUE (Prabhu, Chandrasekaran, Saenko and Hoffman, 2021).
    """
    if count >= len(vectors):
        return np.argsort(-doubt, kind="stable")
    if min(vectors.shape) > _MOST_DIRECTIONS:
        vectors = PCA(_MOST_DIRECTIONS, random_state=0).fit_transform(vectors)
    weights = doubt + 2 * doubt.mean() + 1e-6  # under a shift, sure rows can be wrong too
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(count, n_init=1, max_iter=30, random_state=seed % 2**32).fit(vectors, sample_weight=weights)
    heaviest = np.argsort(-np.bincount(clusters.labels_, weights, count), kind="stable")
    chosen: list[int] = []
    for distances in pairwise_distances(clusters.cluster_centers_[heaviest], vectors):
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return np.array(chosen)
