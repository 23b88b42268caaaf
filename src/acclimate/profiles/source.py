"""The source profile: all that adapting and assessing need to know of the source. It holds no row."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min

from acclimate.readers.data import spread

LABEL_SHIFT, SAME_PROPORTIONS = "label shift", "same proportions"
"""What a candidate may assume of the target's classes."""

_MOST_STRETCH = 4.0
_MOST_PROTOTYPES = 160
_LEAST_ROWS_IN_A_MEAN = 5


class Alignment(NamedTuple):
    scale: np.ndarray
    shift: np.ndarray

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        return vectors * self.scale + self.shift


@dataclass(frozen=True)
class HeldOutScores:
    """How the source's own models did on source rows that they had not seen."""

    n_rows: int
    accuracy: float
    balanced_accuracy: float
    confidence: float
    skill: float
    """The Brier skill score: 0 for knowing only the class proportions, and 1 for being always sure and right."""
    disagreement: float
    clustering_gain: float
    """What accuracy gains when those rows are clustered as a target would be. Below 0, classes are not clusters."""
    neighbours_help: bool
    """Whether that clustering did as well when neighbours shared their classes."""


@dataclass(frozen=True)
class HeldOutErrors:
    """The same for a regression, in deviations of the outcome."""

    members: list[str]
    member_errors: np.ndarray
    departures: np.ndarray
    """Each member's mean squared distance from their median."""
    error: float
    """The root mean square of their blend's error."""
    quantiles: np.ndarray
    """Of the blend's absolute error."""
    n_rows: int
    continuous: np.ndarray
    """Which features take many values. Only those can drift by degrees."""


_NO_SCORES = HeldOutScores(0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, False)


@dataclass(frozen=True)
class SourceProfile:
    """Statistics of the source's feature vectors, by class."""

    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    prototypes: np.ndarray
    """The centres of groups of like rows."""
    prototype_classes: np.ndarray
    prototype_counts: np.ndarray
    usual_distances: np.ndarray
    """Percentiles 0.5 to 99.5 of a held-out row's distance to the nearest prototype."""
    held_out: HeldOutScores

    @staticmethod
    def of(
        vectors: np.ndarray, labels: np.ndarray, kept: np.ndarray, held: np.ndarray, held_out: HeldOutScores | None
    ) -> "SourceProfile":
        order = np.concatenate([kept, held])
        counts, means = _group_means(vectors[order], labels[order])
        variances = _group_means(np.square(vectors[order] - means[labels[order]]), labels[order])[1]
        kept = kept[np.union1d(spread(len(kept), 6000), np.unique(labels[kept], return_index=True)[1])]
        prototypes, classes, sizes = _prototypes(vectors[kept], labels[kept])
        unseen = vectors[held[spread(len(held), 2000)] if len(held) else kept]
        usual = np.quantile(pairwise_distances_argmin_min(unseen, prototypes)[1], np.linspace(0.005, 0.995, 100))
        return SourceProfile(counts, means, variances, prototypes, classes, sizes, usual + 1e-3, held_out or _NO_SCORES)

    @property
    def proportions(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """Each row's distance to the nearest prototype, where a held-out source row's is 1 on average."""
        return (pairwise_distances_argmin_min(vectors, self.prototypes)[1] + 1e-3) / self.usual_distances.mean()

    def moments(self, proportions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean and deviation, if the classes had these proportions."""
        mean = proportions @ self.means
        return mean, np.sqrt(proportions @ (self.variances + np.square(self.means - mean)))

    def alignment(self, vectors: np.ndarray, proportions: np.ndarray) -> Alignment:
        """What gives `vectors` the mean and deviation that the source has at these class proportions."""
        mean, deviation = self.moments(proportions)
        scale = ((deviation + 0.01) / (vectors.std(0) + 0.01)).clip(1 / _MOST_STRETCH, _MOST_STRETCH)
        # A handful of rows says little about a domain's statistics.
        belief = len(vectors) ** 2 / (len(vectors) ** 2 + 400)
        parts = 1 + belief * (scale - 1), belief * (mean - vectors.mean(0) * scale)
        return Alignment(*(part.astype(np.float32) for part in parts))

    def drift(self, mean: np.ndarray, deviation: np.ndarray, proportions: np.ndarray) -> float:
        """The squared difference from the source's moments that these class proportions leave unexplained."""
        own_mean, own_deviation = self.moments(proportions)
        moved = np.square(mean - own_mean) + np.square(deviation - own_deviation)
        return float(np.mean(moved / (np.square(self.moments(self.proportions)[1]) + 0.05)))


def _group_means(vectors: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(groups)
    averaging = csr_array((1 / counts[groups], (groups, np.arange(len(groups)))), dtype=np.float32)
    means = averaging @ vectors
    # The mean of very few rows would give them away, so it is kept only coarsely.
    return counts, np.where(counts[:, None] < _LEAST_ROWS_IN_A_MEAN, np.round(2 * means) / 2, means)


def _prototypes(vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    groups, classes = np.zeros(len(labels), int), list[int]()
    for label, count in enumerate(np.bincount(labels)):
        rows = np.flatnonzero(labels == label)
        wanted = max(1, min(count // (2 * _LEAST_ROWS_IN_A_MEAN), _MOST_PROTOTYPES * count // len(labels)))
        groups[rows] = len(classes) + (_clusters(vectors[rows], wanted) if wanted > 1 else 0)
        classes += [label] * (groups[rows].max() + 1 - len(classes))
    sizes, means = _group_means(vectors, groups)
    return means, np.array(classes), sizes


def _clusters(vectors: np.ndarray, wanted: int) -> np.ndarray:
    """k-means, with the rows of very small clusters given to the others."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct rows than clusters
        found = KMeans(wanted, init="random", n_init=1, max_iter=8, random_state=0).fit(vectors)
    centres = found.cluster_centers_[np.bincount(found.labels_, minlength=wanted) >= _LEAST_ROWS_IN_A_MEAN]
    return np.unique(pairwise_distances_argmin_min(vectors, centres)[0], return_inverse=True)[1]
