"""A regression's error on the target and its range, as a pure function of the evidence."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from acclimate.selection.amounts import AmountEvidence
from acclimate.selection.constants import FITTED, Constants

UNSEEN_SHIFT = (
    "A shift in the outcome itself, such as higher prices for the same goods, cannot be seen without labels. "
    "Ten labelled rows can correct it."
)


class ErrorEstimate(NamedTuple):
    """Root mean squares, in deviations of the source's outcome."""

    low: float
    error: float
    high: float
    for_intervals: float
    """Errors vary far more upward than downward, so intervals need more than the median."""


def unexplained_error(evidence: AmountEvidence, weights: np.ndarray, predicted: np.ndarray) -> float:
    """The held-out error, with the members' new disagreement, the model's, and half of how far the outcome moved."""
    strays = sum(weights[view] @ evidence.excess_departures(view) for view in (0, 1))
    blend = evidence.blend(weights)
    return float(
        np.sqrt(evidence.held_out.error**2 + strays + np.square(predicted - blend).mean() + blend.mean() ** 2 / 4)
    )


def estimate_error(
    evidence: AmountEvidence, weights: np.ndarray, predicted: np.ndarray, constants: Constants = FITTED
) -> ErrorEstimate:
    if evidence.shift:
        size = unexplained_error(evidence, weights, predicted)
        return ErrorEstimate(*(size * ratio for ratio in (*constants.error_ratios, constants.interval_ratio)))
    size = float(np.sqrt(evidence.held_out.error**2 + np.square(predicted - evidence.source_only).mean()))
    return _from_rows(size, 1 / (1 / evidence.held_out.n_rows + 1 / len(predicted)) / 2)


def informed_error(prior: ErrorEstimate, left_out: np.ndarray) -> ErrorEstimate:
    """From the errors on labelled rows that were left out in turn. The prior is worth two of them."""
    return _from_rows(
        float(np.sqrt((np.square(left_out).sum() + 2 * prior.error**2) / (len(left_out) + 2))), len(left_out) / 2 + 1
    )


def _from_rows(size: float, n_rows: float) -> ErrorEstimate:
    """Errors have heavier tails than a normal's, so callers count each row as half."""
    low, high, cautious = size * np.sqrt(n_rows / chi2.ppf([0.95, 0.05, 0.35], max(n_rows, 1)))
    return ErrorEstimate(min(float(low), size), size, max(float(high), size), float(cautious))
