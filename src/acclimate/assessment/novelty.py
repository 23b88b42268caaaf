"""Rows that fit no class of the source, judged beside the rows of their batch that do."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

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
_FAR = 0.3
"""Stands for `_CLEARLY_UNLIKE` where likeness is by distance, whose tail is longer."""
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
    neighbours = scores.neighbours(vectors, 10) if len(vectors) >= LEAST_ROWS else None
    likeness = (_by_direction if _classes_are_directions(profile) else _by_distance)(profile, vectors, neighbours)
    levels = _levels(likeness.values, likeness.classes, len(profile.means))
    if usual is not None:
        levels = 0.8 * usual if neighbours is None else np.maximum(levels, 0.75 * usual)
    relative = likeness.values / levels[likeness.classes].clip(1e-3)
    # Where unknown rows are common, a doubtful row is likelier to be one of them.
    are_common = neighbours is not None and likeness.common <= np.mean(relative < _UNLIKE) < 1
    unknown = relative < (_UNLIKE if are_common else _CLEARLY_UNLIKE if likeness.directions is not None else _FAR)
    if are_common and likeness.directions is not None:
        unknown = _regrouped(likeness.directions, likeness.classes, unknown)
    return Novelty(1 - relative, unknown, levels)


class _Likeness(NamedTuple):
    values: np.ndarray
    classes: np.ndarray
    """The nearest of each row."""
    common: float
    """The proportion of doubtful rows that a shift alone seldom gives."""
    directions: np.ndarray | None = None


def _by_direction(profile: SourceProfile, vectors: np.ndarray, neighbours: np.ndarray | None) -> _Likeness:
    rows = normalize(vectors if neighbours is None else scores.smooth(vectors, neighbours))
    cosines, nearest = _best(rows @ normalize(profile.means).T)
    if neighbours is not None:  # each class's direction moves halfway to its best rows
        core = cosines > 0.85 * _levels(cosines, nearest, len(profile.means))[nearest]
        moved = normalize(profile.means) + normalize(_sums(rows[core], nearest[core], len(profile.means)))
        cosines, nearest = _best(rows @ normalize(moved).T)
    return _Likeness(cosines, nearest, 0.3, rows)


def _classes_are_directions(profile: SourceProfile) -> bool:
    """As in an embedding of several classes, where the angle to a class's mean says more than any distance."""
    signal, noise = np.square(profile.means).sum(1), profile.variances.sum(1)
    return (
        min(profile.means.shape[0] / 3, profile.means.shape[1] / 256) >= 1
        and np.median(signal / (signal + noise + 1e-9)) > 0.3
    )


def _by_distance(profile: SourceProfile, vectors: np.ndarray, neighbours: np.ndarray | None) -> _Likeness:
    """1 within the source's usual distance from a prototype, and `_UNLIKE` at its 80th percentile."""
    usual, far = profile.usual_distances[[40, 80]]
    prototype, distances = pairwise_distances_argmin_min(vectors, profile.prototypes)
    # Only if a good part of the batch lies where the source does is the rest a group apart, and not more of one drift.
    # Even then, only clear classes leave room between them for another.
    in_place = np.quantile(distances, 0.3) <= profile.usual_distances[60]
    if neighbours is not None:
        if not in_place:
            aligned = profile.alignment(vectors, profile.proportions).apply(vectors)
            views = (prototype, distances), pairwise_distances_argmin_min(aligned, profile.prototypes)
            prototype, distances = min(views, key=lambda view: float(np.median(view[1])))
        distances = np.median(distances[neighbours], axis=1)
    excess = (distances - usual).clip(0) / max(far - usual, 0.1 * usual)
    return _Likeness(
        1 / (1 + (1 / _UNLIKE - 1) * excess),
        profile.prototype_classes[prototype],
        0.13 if in_place and profile.held_out.skill >= 0.9 else 1,
    )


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
