"""A Gaussian mixture with one covariance, fitted to unlabelled rows and anchored to a classifier."""

import numpy as np
from scipy.special import softmax

from acclimate import scores
from acclimate.learners.linear import Linear, SharedCovariance

_ANCHOR = 0.3
_ROUNDS = 12


def fit_mixture(
    vectors: np.ndarray,
    anchor: np.ndarray,
    nearest: np.ndarray | None,
    proportions: np.ndarray | None = None,
) -> Linear:
    """Expectation-maximisation from the `anchor` probabilities, which keep a say in every round.

    Rows share their classes with their `nearest`, if given. The classes are held near `proportions`, if given.
    """
    gaussians, pull = SharedCovariance(vectors, shrinkage=0.3), _ANCHOR * np.log(anchor.clip(1e-6))
    memberships = anchor
    for _ in range(_ROUNDS):
        if nearest is not None:
            memberships = scores.smooth(memberships, nearest)
        if proportions is not None:
            memberships = _balanced(memberships, proportions)
        weight, bias = gaussians.fit(memberships)
        counted_twice = _ANCHOR * np.log(memberships.mean(0) + 1e-6)
        memberships = softmax(gaussians.rows @ weight.T + bias + pull - counted_twice, axis=1)
    return gaussians.predictor(weight, bias)


def _balanced(memberships: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Unbalanced Sinkhorn iterations, which let a class keep another size where the rows insist."""
    weights = np.ones(len(proportions), np.float32)
    for _ in range(10):
        sizes = weights * (memberships.T @ (1 / (memberships @ weights))) / len(memberships)
        weights = ((weights * proportions / (sizes + 1e-9)) ** 0.9).clip(1e-12, 1e12).astype(np.float32)
    return scores.reweighted(memberships, weights)
