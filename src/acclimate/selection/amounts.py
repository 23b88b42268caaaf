"""Weighing a regression's candidates without target labels, as a pure function of the evidence."""

from dataclasses import dataclass

import numpy as np

from acclimate.profiles.source import HeldOutErrors
from acclimate.selection.choice import LEAST_ROWS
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

    @property
    def source_only(self) -> np.ndarray:
        return np.asarray(self.source_weights @ self.outputs[0])

    def excess_departures(self, view: int) -> np.ndarray:
        """How much further than on the source each member strays from their blend, in the mean square."""
        outputs = self.outputs[view]
        return np.asarray(
            (np.square(outputs - self.source_weights @ outputs).mean(1) - self.held_out.departures).clip(0)
        )


def weigh(evidence: AmountEvidence, constants: Constants = FITTED) -> tuple[np.ndarray, str]:
    """Weights (2, members) for the outputs, and the reason if they are source-only's.

    Means that lie many of the target's own deviations apart come from another instrument, not from other cases.
    """
    plain = np.stack([evidence.source_weights, 0 * evidence.source_weights])
    if evidence.outputs.shape[2] < LEAST_ROWS:
        return plain, f"the target has fewer than {LEAST_ROWS} rows, too few to judge an adaptation by"
    if not evidence.shift:
        return plain, "the target does not differ from the source beyond chance"
    squared = np.square(evidence.held_out.member_errors) + _ERROR_IN_A_DEPARTURE * np.stack(
        [*map(evidence.excess_departures, (0, 1))]
    )
    weights = (squared.min(1, keepdims=True) / squared) ** 3
    centred = 1 / (1 + (constants.offset_from / max(evidence.offset, 1e-3)) ** 4)
    weights *= np.array([[1 - centred], [centred]]) / weights.sum(1, keepdims=True)
    weights = np.where(weights >= _LEAST_WEIGHT, weights, 0)
    weights /= weights.sum()
    change = np.sqrt(np.square(np.tensordot(weights, evidence.outputs) - evidence.source_only).mean())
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
