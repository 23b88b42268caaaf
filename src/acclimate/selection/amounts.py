"""Weighing a regression's candidates without target labels, as a pure function of the evidence."""

from dataclasses import dataclass

import numpy as np

from acclimate.profiles.source import HeldOutErrors
from acclimate.selection.choice import hindrance
from acclimate.selection.constants import FITTED, Constants

_LEAST_WEIGHT = 0.02
_ERROR_IN_A_DEPARTURE = 0.3


@dataclass(frozen=True)
class AmountEvidence:
    outputs: np.ndarray
    """(2, members, rows): on the target's sample as it is, and then centred on the source's mean."""
    source_weights: np.ndarray
    held_out: HeldOutErrors
    shift: float
    offset: float
    """The Mahalanobis distance between the domains' means."""
    network: np.ndarray | None = None
    """An adapted network's outputs, if one was trained."""
    network_error: float = np.inf
    """On held-out source rows, before it was adapted."""

    @property
    def network_weight(self) -> float:
        """As a member of that error would have."""
        votes = np.append(self.held_out.member_errors, self.network_error) ** -6.0
        return float(share) if (share := votes[-1] / votes.sum()) >= _LEAST_WEIGHT else 0.0

    def blend(self, weights: np.ndarray) -> np.ndarray:
        members = np.tensordot(weights, self.outputs)
        return np.asarray(members if self.network is None else members + self.network_weight * (self.network - members))

    @property
    def source_only(self) -> np.ndarray:
        return np.asarray(self.source_weights @ self.outputs[0])

    def excess_departures(self, view: int) -> np.ndarray:
        """How much further than on the source each member strays from their median, in the mean square."""
        outputs = self.outputs[view]
        return np.asarray((np.square(outputs - np.median(outputs, 0)).mean(1) - self.held_out.departures).clip(0))


def weigh(evidence: AmountEvidence, constants: Constants = FITTED) -> tuple[np.ndarray, str]:
    """Weights (2, members) for the outputs, and the reason if they are source-only's.

    Means that lie many of the target's own deviations apart come from another instrument, not from other cases.
    """
    plain = np.stack([evidence.source_weights, 0 * evidence.source_weights])
    if reason := hindrance(evidence.outputs.shape[2], evidence.shift):
        return plain, reason
    squared = np.square(evidence.held_out.member_errors) + _ERROR_IN_A_DEPARTURE * np.stack(
        [*map(evidence.excess_departures, (0, 1))]
    )
    weights = (squared.min(1, keepdims=True) / squared) ** 3
    centred = 1 / (1 + (constants.offset_from / max(evidence.offset, 1e-3)) ** 4)
    weights *= np.array([[1 - centred], [centred]]) / weights.sum(1, keepdims=True)
    weights = np.where(weights >= _LEAST_WEIGHT, weights, 0)
    weights /= weights.sum()
    change = np.sqrt(np.square(evidence.blend(weights) - evidence.source_only).mean())
    return (plain, "no candidate promised a gain") if change < 0.05 * evidence.held_out.error else (weights, "")


def mahalanobis_offset(vectors: np.ndarray, source_mean: np.ndarray) -> float:
    """Under the target's covariance, less what chance gives."""
    count, width = vectors.shape
    if not width or count < 3:
        return 0.0
    rows, offset = (vectors - vectors.mean(0)).astype(np.float64), vectors.mean(0) - source_mean
    # Directions that the rows do not span get the variance of the least that they do, on average.
    variances, directions = np.linalg.eigh(rows.T @ rows / count) if width <= 2000 else (rows.var(0), None)
    floor = np.sort(variances)[::-1][min(width - 1, count // 2)] + 1e-3
    along = offset if directions is None else offset @ directions
    return float(np.sqrt(max(0, np.sum(np.square(along) / np.maximum(variances, floor)) - 2 * width / count)))
