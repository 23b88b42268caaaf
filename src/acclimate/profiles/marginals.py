"""Each column's distribution in one domain, to hold another batch against."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.stats import kstwobign

from acclimate.readers.data import spread

_QUANTILES = np.linspace(0.05, 0.95, 19)
_MOST_CELLS = 4_000_000
FALSE_ALARMS = 0.02


@dataclass(frozen=True)
class ColumnShifts:
    distance: np.ndarray
    """Each column's Kolmogorov–Smirnov distance: 0 for the same distribution, and 1 for no overlap."""
    drifted: np.ndarray
    """Whether that is beyond chance, allowing for the number of columns."""
    lost: np.ndarray
    """The proportion of rows in which a column is newly missing, unrecognised or stuck at one value."""


@dataclass(frozen=True)
class Marginals:
    edges: np.ndarray
    """(columns, quantiles). The extremes are left out, since each is one row's value."""
    below: np.ndarray
    """The proportion of rows that are missing, and then of those missing or at most each edge."""
    n_rows: int

    @staticmethod
    def of(matrix: np.ndarray) -> "Marginals":
        """NaN is missing."""
        matrix = _sample(matrix)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns with nothing in them
            quantile = np.nanquantile if np.isnan(matrix).any() else np.quantile
            edges = np.nan_to_num(quantile(matrix, _QUANTILES, axis=0).T).astype(np.float32)
        return Marginals(edges, _below(matrix, edges), len(matrix))

    def compare(self, matrix: np.ndarray) -> ColumnShifts:
        matrix = _sample(matrix)
        below = _below(matrix, self.edges)
        distance = np.abs(below - self.below).max(1)
        chance = kstwobign.sf(distance / (1 / self.n_rows + 1 / len(matrix)) ** 0.5)
        was_varied = (np.diff(self.edges) > 0).mean(1) > 0.5
        stuck = was_varied & (matrix == matrix[0]).all(0) & (len(matrix) >= 20)
        lost = np.where(stuck, 1, (below[:, 0] - self.below[:, 0]).clip(0))
        return ColumnShifts(distance, chance < FALSE_ALARMS / len(chance), lost)


def _sample(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(matrix[spread(len(matrix), np.clip(_MOST_CELLS // matrix.shape[1], 200, 20_000))], np.float32)


def _below(matrix: np.ndarray, edges: np.ndarray) -> np.ndarray:
    counted = [np.isnan(matrix).mean(0), *(1 - (matrix > edge).mean(0) for edge in edges.T)]
    return np.stack(counted, axis=1).astype(np.float32)
