"""Rows that fit no class of the source, judged beside the rows of their batch that do."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import normalize

from acclimate import scores
from acclimate.profiles.source import SourceProfile

LEAST_ROWS = 50
_CLEARLY_UNLIKE, _UNLIKE = 0.45, 0.65
"""A row's likeness to its class, as a share of that of the class's best rows."""
_COMMON = 0.3
_LEAST_GROUP = 0.05


@dataclass(frozen=True)
class Novelty:
    scores: np.ndarray
    """0 for a row as like its class as any, rising to 1 or more for one that fits none."""
    unknown: np.ndarray
    levels: np.ndarray
    """How like each class its best rows are."""

    @property
    def group(self) -> float:
        """The proportion of unknown rows, if they are more than a few strays."""
        return float(self.unknown.mean()) if self.unknown.sum() >= max(8, _LEAST_GROUP * len(self.unknown)) else 0.0


def find_novelty(profile: SourceProfile, vectors: np.ndarray, usual: np.ndarray | None = None) -> Novelty:
    """`usual` are the `levels` of the target that the model was fitted for. A small batch has only those to go by.

    A shift makes all rows less like the source, so each is compared with the others that are nearest its class.
    """
    in_company = len(vectors) >= LEAST_ROWS
    neighbours = scores.neighbours(vectors, 10) if in_company else None
    by_direction = _classes_are_directions(profile)
    if by_direction:
        rows = normalize(vectors if neighbours is None else scores.smooth(vectors, neighbours))
        likeness, nearest = _best(rows @ normalize(profile.means).T)
        if in_company:  # each class's direction moves halfway to its best rows
            core = likeness > 0.85 * _levels(likeness, nearest, len(profile.means))[nearest]
            moved = normalize(profile.means) + normalize(_sums(rows[core], nearest[core], len(profile.means)))
            likeness, nearest = _best(rows @ normalize(moved).T)
    else:
        likeness, nearest = _by_distance(profile, vectors, neighbours)
    levels = _levels(likeness, nearest, len(profile.means))
    if usual is not None:
        levels = np.maximum(levels, 0.75 * usual) if in_company else 0.8 * usual
    relative = likeness / levels[nearest].clip(1e-3)
    # Where unknown rows are common, a doubtful row is likelier to be one of them.
    if in_company and by_direction and _COMMON <= np.mean(relative < _UNLIKE) < 1:
        unknown = _regrouped(rows, nearest, relative < _UNLIKE)
    else:
        unknown = relative < _CLEARLY_UNLIKE
    return Novelty(1 - relative, unknown, levels)


def _classes_are_directions(profile: SourceProfile) -> bool:
    """As in an embedding of several classes, where the angle to a class's mean says more than any distance."""
    signal, noise = np.square(profile.means).sum(1), profile.variances.sum(1)
    return (
        min(profile.means.shape[0] / 3, profile.means.shape[1] / 48) >= 1
        and np.median(signal / (signal + noise + 1e-9)) > 0.3
    )


def _by_distance(
    profile: SourceProfile, vectors: np.ndarray, nearest: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Likeness is 1 within the usual distance of a prototype, and falls as the distance leaves the usual range."""
    views = [vectors, *[profile.alignment(vectors, profile.proportions).apply(vectors)] * (nearest is not None)]
    found = (pairwise_distances_argmin_min(view, profile.prototypes) for view in views)
    prototype, distances = min(found, key=lambda view: float(np.median(view[1])))
    distances = distances if nearest is None else np.median(distances[nearest], axis=1)
    usual, far = profile.usual_distances[[50, 95]]
    return 1 / (1 + 0.7 * (distances - usual).clip(0) / max(far - usual, 0.1 * usual)), profile.prototype_classes[
        prototype
    ]


def _best(similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return similarities.max(1), similarities.argmax(1)


def _levels(likeness: np.ndarray, nearest: np.ndarray, n_classes: int) -> np.ndarray:
    levels = np.full(n_classes, np.quantile(likeness, 0.9))
    for label in np.flatnonzero(np.bincount(nearest) > 3):
        levels[label] = np.quantile(likeness[nearest == label], 0.9)
    return levels


def _sums(rows: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    sums = np.zeros((n_groups, rows.shape[1]), np.float32)
    np.add.at(sums, groups, rows)
    return sums


def _regrouped(rows: np.ndarray, nearest: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """Unknown classes are clusters too, so each row goes to the nearest cluster of either kind."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(int(np.clip(unknown.sum() // 10, 1, 20)), n_init=1, random_state=0).fit(rows[unknown])
    known = normalize(_sums(rows[~unknown], nearest[~unknown], nearest.max() + 1))
    return np.asarray((rows @ normalize(clusters.cluster_centers_).T).max(1) > (rows @ known.T).max(1))
