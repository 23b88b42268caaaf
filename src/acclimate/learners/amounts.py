"""Predictors of an amount: linear and PLS models, their mean with trees, and a correction by a few labels."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn

from acclimate.learners.base import Predictor
from acclimate.learners.linear import Linear
from acclimate.readers.data import spread

_MOST_COMPONENTS = 15
_MOST_LABELS = 2000


class Mean(Predictor):
    kind = "mean"
    arguments = ("members", "weights")
    weights: Tensor

    def __init__(self, members: Sequence[Predictor], weights: np.ndarray | Tensor) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.keep(weights=weights)

    def forward(self, *inputs: Tensor) -> Tensor:
        return (torch.stack([member(*inputs) for member in self.members]) * self.weights[:, None, None]).sum(0)

    def features(self, *inputs: Tensor) -> Tensor:
        return self.members[0].features(*inputs)


class Expectation(Predictor):
    """The mean of a network's soft bins."""

    kind = "expectation"
    arguments = ("base", "knots")
    knots: Tensor

    def __init__(self, base: Predictor, knots: np.ndarray | Tensor) -> None:
        super().__init__()
        self.base = base
        self.keep(knots=knots)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.base(*inputs).softmax(1) @ self.knots[:, None]

    def features(self, *inputs: Tensor) -> Tensor:
        return self.base.features(*inputs)


class Corrected(Predictor):
    """A model, plus a linear function of its prediction and the feature vector."""

    kind = "corrected"
    arguments = ("base", "network", "layer")

    def __init__(self, base: Predictor, network: Predictor | None, layer: Linear) -> None:
        super().__init__()
        self.base, self.network, self.layer = base, network, layer

    def forward(self, *inputs: Tensor) -> Tensor:
        base, vectors = self.base(*inputs), inputs[0] if self.network is None else self.network.features(*inputs)
        return base + self.layer(torch.cat([base, vectors], dim=1))

    def features(self, *inputs: Tensor) -> Tensor:
        return self.base.features(*inputs)


def fit_ridge(vectors: np.ndarray, amounts: np.ndarray, seed: int) -> Linear:
    if len(amounts) < 3:
        return Linear(np.zeros((1, vectors.shape[1])), amounts.mean(keepdims=True))
    model = RidgeCV(np.logspace(-2, 4, 13)).fit(vectors.astype(np.float64), amounts)
    return Linear(model.coef_[None], np.array([model.intercept_]))


def fit_pls(vectors: np.ndarray, amounts: np.ndarray, seed: int) -> Linear:
    """With as many components as generalised cross-validation allows, where each costs several degrees of freedom."""
    rows = vectors.astype(np.float64) - vectors.mean(0)
    rank = np.linalg.matrix_rank(rows[spread(len(rows), 100)][:, spread(rows.shape[1], 300)], tol=1e-3)
    count = min(_MOST_COMPONENTS, rank - 1, len(rows) // 10)
    if count < 1 or not np.ptp(amounts):
        return fit_ridge(vectors, amounts, seed)
    model = PLSRegression(count, scale=False).fit(rows, amounts)
    weights = np.cumsum(model.x_rotations_ * model.y_loadings_, axis=1)
    errors = np.square(rows @ weights + amounts.mean() - amounts[:, None]).mean(0)
    freedom = np.arange(1, count + 1) * max(1, min(rows.shape[1], len(rows) / 2) / count)
    weight = weights[:, np.nanargmin(errors / np.square(1 - freedom / len(rows)))]
    return Linear(weight[None], np.array([amounts.mean() - vectors.mean(0) @ weight]))


def fit_correction(
    vectors: np.ndarray, predicted: np.ndarray, amounts: np.ndarray, error: float
) -> tuple[Linear, np.ndarray]:
    """The layer of `Corrected`, and each label's error when it is left out. The last rows have the `amounts`.

    It is Bayesian linear regression of the residuals, averaged over how large an offset, a change of slope, other
    changes and the noise may be. `error` is the model's on the source.
    """
    inputs = np.hstack([predicted[:, None], vectors]).astype(np.float64)
    centre, known = inputs.mean(0), spread(len(amounts), _MOST_LABELS) - len(amounts)
    rows, residuals = (
        np.pad(inputs[known] - centre, ((0, 0), (1, 0)), constant_values=1),
        (amounts - predicted[-len(amounts) :])[known],
    )
    width, total = vectors.shape[1], vectors.var(0).sum() + 1e-6
    fits = []
    for offset, slope, other, noise in product((0.01, 1), (0.003, 0.3), (0.001, 0.1, 1), (1, 3, 12)):
        size = (offset > 0.1) + (slope > 0.1)
        if len(rows) > 300 and size < 2:  # with many labels, their prior hardly matters
            continue
        prior = np.r_[offset, slope, np.full(width, other / total)]
        kernel = (rows * prior) @ rows.T + noise * (error**2 + 1e-4) * np.eye(len(rows))
        inverse = np.linalg.inv(kernel)
        dual = inverse @ residuals
        evidence = -(residuals @ dual + np.linalg.slogdet(kernel)[1]) / 2 - size - (other > 0.5)
        fits.append((evidence, prior * (rows.T @ dual), dual / inverse.diagonal()))
    evidences, weights, left_out = map(np.array, zip(*fits, strict=True))
    belief = np.exp(evidences - evidences.max())
    weight = belief @ weights / belief.sum()
    return Linear(weight[None, 1:], np.array([weight[0] - centre @ weight[1:]])), belief @ left_out / belief.sum()
