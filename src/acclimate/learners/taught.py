"""Learning from a few labelled rows of the target, on top of a model that was adapted without them."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import pad

from acclimate import scores
from acclimate.learners.base import Predictor
from acclimate.learners.linear import Linear, SharedCovariance
from acclimate.readers.data import spread

_FLOOR = 0.01
_PRIOR_ROWS = 20
_FOLDS = 5


class Taught(Predictor):
    """A blend of a model, a logistic layer on its features and log-probabilities, and Gaussian classes."""

    kind = "taught"
    arguments = ("base", "network", "layer", "gaussians", "weights")
    weights: Tensor

    def __init__(
        self, base: Predictor, network: Predictor | None, layer: Linear, gaussians: Linear, weights: np.ndarray | Tensor
    ) -> None:
        super().__init__()
        self.base, self.network, self.layer, self.gaussians = base, network, layer, gaussians
        self.keep(weights=weights)

    def forward(self, *inputs: Tensor) -> Tensor:
        vectors = inputs[0] if self.network is None else self.network.features(*inputs)
        base = self.base(*inputs).softmax(1)
        base = pad(base, (0, len(self.layer.bias) - base.shape[1]))  # the labels may have named new classes
        layer = self.layer(torch.cat([vectors, (base + _FLOOR).log()], dim=1)).softmax(1)
        parts = torch.stack([base, layer, self.gaussians(vectors).softmax(1)])
        return ((parts * self.weights[:, None, None]).sum(0) + 1e-9).log()

    def features(self, *inputs: Tensor) -> Tensor:
        return self.base.features(*inputs)


@dataclass(frozen=True)
class Lesson:
    """The target's sample, whose last rows have `labels`, and what the adapted model makes of it."""

    vectors: np.ndarray
    probabilities: np.ndarray
    nearest: np.ndarray
    labels: np.ndarray
    balanced: bool

    def teach(self, base: Predictor, network: Predictor | None) -> tuple[Taught, np.ndarray]:
        """The predictor, and its probabilities for the sample. Those of labelled rows are cross-validated."""
        rows = np.arange(len(self.vectors) - len(self.labels), len(self.vectors))
        layer, gaussians = self._fit(rows, self.labels)
        outputs = self._outputs(layer, gaussians, np.arange(len(self.vectors)))
        fold = np.argsort(np.argsort(self.labels, kind="stable")) % _FOLDS
        for held in (fold == index for index in np.unique(fold)):
            outputs[:, rows[held]] = self._outputs(*self._fit(rows[~held], self.labels[~held]), rows[held])
        weights = self._stacked(outputs[:, rows, self.labels])
        return Taught(base, network, layer, gaussians, weights), np.tensordot(weights, outputs, 1)

    @staticmethod
    def _stacked(likelihoods: np.ndarray) -> np.ndarray:
        """The mixture of the three that best explains the held-out labels, by EM from a prior of two rows each."""
        weights = np.full(3, 1 / 3)
        for _ in range(30):
            shares = weights[:, None] * (likelihoods + _FLOOR)
            weights = (shares / shares.sum(0)).sum(1) + 2
            weights /= weights.sum()
        return weights.astype(np.float32)

    def _outputs(self, layer: Linear, gaussians: Linear, rows: np.ndarray) -> np.ndarray:
        base = self.probabilities[rows]
        return np.stack([base, layer.probabilities(self._inputs(rows)), gaussians.probabilities(self.vectors[rows])])

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self.vectors[rows], np.log(self.probabilities[rows] + _FLOOR)])

    def _fit(self, rows: np.ndarray, labels: np.ndarray) -> tuple[Linear, Linear]:
        return self._fit_layer(rows, labels), self._fit_gaussians(rows, labels)

    def _fit_layer(self, rows: np.ndarray, labels: np.ndarray) -> Linear:
        """The model's own predictions are the prior, worth `_PRIOR_ROWS` labels."""
        n_classes, prior = self.probabilities.shape[1], spread(len(self.vectors), 600)
        top = np.argsort(-self.probabilities[prior], axis=1)[:, :2]
        believed = np.take_along_axis(self.probabilities[prior], top, 1)
        everyone = np.arange(n_classes)  # so that each class has a logit
        inputs = self._inputs(np.concatenate([rows, np.repeat(prior, 2), self.probabilities.argmax(0)]))
        own = np.ones(len(rows))
        if self.balanced and len(rows):
            own = len(labels) / len(np.unique(labels)) / np.bincount(labels)[labels]
        weights = np.concatenate([own, (_PRIOR_ROWS * believed / believed.sum()).ravel(), np.full(n_classes, 1e-3)])
        centre, scale = inputs.mean(0), np.ones(inputs.shape[1], np.float32)
        width = self.vectors.shape[1]
        scale[:width] = min(1, (10 / width) ** 0.5) / (self.vectors.std(0) + 0.3)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression(max_iter=60, tol=1e-3)
            model.fit((inputs - centre) * scale, np.concatenate([labels, top.ravel(), everyone]), weights)
        return Linear.of(model, centre, scale)

    def _fit_gaussians(self, rows: np.ndarray, labels: np.ndarray) -> Linear:
        """The labels spread to their neighbours, and the classes are refitted with the labelled rows held in them."""
        known = np.eye(self.probabilities.shape[1], dtype=np.float32)[labels]
        seeds = np.zeros_like(self.probabilities)
        seeds[rows] = known
        reached = scores.smooth(scores.smooth(seeds, self.nearest), self.nearest)
        anchor = scores.reweighted(reached + 0.3 * reached.sum(1).mean() * self.probabilities, np.ones(1))
        gaussians, memberships = SharedCovariance(self.vectors, shrinkage=0.3), anchor
        for _ in range(4):
            memberships = memberships.copy()
            memberships[rows] = known
            weight, bias = gaussians.fit(memberships)
            memberships = softmax(gaussians.rows @ weight.T + bias + np.log(anchor.clip(1e-6)), axis=1)
        return gaussians.predictor(weight, bias)
