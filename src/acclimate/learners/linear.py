"""Linear models: logistic regression, and Gaussian classes that share a covariance."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import solve
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from acclimate.learners.base import Predictor

_MOST_DIRECTIONS = 1024


class Linear(Predictor):
    kind = "linear"
    arguments = ("weight", "bias")
    weight: Tensor
    bias: Tensor

    def __init__(self, weight: np.ndarray | Tensor, bias: np.ndarray | Tensor) -> None:
        super().__init__()
        self.keep(weight=weight, bias=bias)

    @staticmethod
    def of(model: LogisticRegression, centre: np.ndarray | float = 0.0, scale: np.ndarray | float = 1.0) -> "Linear":
        """From a model of (vectors − centre) · scale."""
        weight = model.coef_ * scale
        first = len(model.classes_) - len(weight)  # of two classes, only the second has a logit
        return Linear(
            np.pad(weight, ((first, 0), (0, 0))), np.pad(model.intercept_ - (weight * centre).sum(1), (first, 0))
        )

    def forward(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.linear(vectors, self.weight, self.bias)

    @classmethod
    def averaged(cls, folds: Sequence["Linear"]) -> "Linear":
        return Linear(*(torch.stack([getattr(fold, name) for fold in folds]).mean(0) for name in cls.arguments))


def fit_logistic(vectors: np.ndarray, labels: np.ndarray, seed: int) -> Linear:
    # The penalty grows with the width, so that the prior on a logit stays the same.
    model = LogisticRegression(C=min(1, 10 / vectors.shape[1]), max_iter=60, tol=1e-3).fit(vectors, labels)
    return Linear.of(model)


def fit_discriminant(vectors: np.ndarray, labels: np.ndarray, seed: int) -> Linear:
    gaussians = SharedCovariance(vectors, shrinkage=max(0.1, vectors.shape[1] / (vectors.shape[1] + 400)))
    memberships = csr_array((np.ones(len(labels), np.float32), (np.arange(len(labels)), labels)))
    return gaussians.predictor(*gaussians.fit(memberships))


class SharedCovariance:
    """Linear discriminant analysis of fixed rows, for classes that may be soft and may change."""

    def __init__(self, vectors: np.ndarray, shrinkage: float) -> None:
        self._centre, self._basis = vectors.mean(0), None
        self.rows = vectors - self._centre
        if vectors.shape[1] > _MOST_DIRECTIONS:  # the covariance grows with the square of the width
            self._basis = randomized_svd(self.rows, min(_MOST_DIRECTIONS // 2, len(vectors)), n_iter=2, random_state=0)[
                2
            ]
            self.rows = self.rows @ self._basis.T
        self._scatter = (self.rows.T @ self.rows).astype(np.float64)
        self._shrinkage = max(shrinkage, self.rows.shape[1] / sum(self.rows.shape))

    def fit(self, memberships: np.ndarray | csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias that give `rows` their logits."""
        (n_rows, width), counts = self.rows.shape, memberships.sum(0) + 1e-3
        means = (memberships.T @ self.rows).astype(np.float64) / counts[:, None]
        within = (self._scatter - (means.T * counts) @ means) / n_rows
        ridge = self._shrinkage * max(np.trace(within), 0) / width + 1e-3 * np.trace(self._scatter) / self.rows.size
        covariance = (1 - self._shrinkage) * within + (ridge + 1e-6) * np.eye(width)
        weight = solve(covariance, means.T, assume_a="pos").T
        return weight.astype(np.float32), (np.log(counts / n_rows) - (weight * means).sum(1) / 2).astype(np.float32)

    def predictor(self, weight: np.ndarray, bias: np.ndarray) -> Linear:
        weight = weight if self._basis is None else weight @ self._basis
        return Linear(weight, bias - weight @ self._centre)
