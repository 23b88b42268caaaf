"""Learning from a few labelled rows of the target, on top of a model that was adapted without them."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import product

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
_WAVES = 512


class Bumps(Predictor):
    """A smooth change to probabilities, as a Gaussian process over random Fourier features, so that no row is kept."""

    kind = "bumps"
    arguments = ("waves", "weight")
    waves: Tensor
    weight: Tensor

    def __init__(self, waves: np.ndarray | Tensor, weight: np.ndarray | Tensor) -> None:
        super().__init__()
        self.keep(waves=waves, weight=weight)

    def forward(self, vectors: Tensor, probabilities: Tensor) -> Tensor:
        angles = vectors @ self.waves
        changed = (probabilities + torch.cat([angles.cos(), angles.sin(), probabilities], 1) @ self.weight).clamp(
            min=1e-4
        )
        return changed / changed.sum(1, keepdim=True)


class Taught(Predictor):
    """A blend of a model, a logistic layer on its features and log-probabilities, Gaussian classes, and `Bumps`."""

    kind = "taught"
    arguments = ("base", "network", "layer", "gaussians", "bumps", "weights")
    weights: Tensor

    def __init__(
        self,
        base: Predictor,
        network: Predictor | None,
        layer: Linear,
        gaussians: Linear,
        bumps: Bumps,
        weights: np.ndarray | Tensor,
    ) -> None:
        super().__init__()
        self.base, self.network, self.layer, self.gaussians, self.bumps = base, network, layer, gaussians, bumps
        self.keep(weights=weights)

    def forward(self, *inputs: Tensor) -> Tensor:
        vectors = inputs[0] if self.network is None else self.network.features(*inputs)
        base = self.base(*inputs).softmax(1)
        base = pad(base, (0, len(self.layer.bias) - base.shape[1]))  # the labels may have named new classes
        layer = self.layer(torch.cat([vectors, (base + _FLOOR).log()], dim=1)).softmax(1)
        parts = torch.stack([base, layer, self.gaussians(vectors).softmax(1), self.bumps(vectors, base)])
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
        parts = self._fit(rows, self.labels)
        outputs = self._outputs(*parts, np.arange(len(self.vectors)))
        fold = np.argsort(np.argsort(self.labels, kind="stable")) % _FOLDS
        for held in (fold == index for index in np.unique(fold)):
            outputs[:, rows[held]] = self._outputs(*self._fit(rows[~held], self.labels[~held]), rows[held])
        # Each part is weighed by its Brier score on the held-out labels.
        briers = np.square(outputs[:, rows]).sum(2) - 2 * outputs[:, rows, self.labels]
        weights = softmax(-briers @ self._row_weights(self.labels) / 3).astype(np.float32)
        return Taught(base, network, *parts, weights), np.tensordot(weights, outputs, 1)

    def _outputs(self, layer: Linear, gaussians: Linear, bumps: Bumps, rows: np.ndarray) -> np.ndarray:
        base, vectors = self.probabilities[rows].astype(np.float32), self.vectors[rows]
        bumped = bumps(torch.from_numpy(vectors), torch.from_numpy(base)).numpy()
        return np.stack([base, layer.probabilities(self._inputs(rows)), gaussians.probabilities(vectors), bumped])

    def _row_weights(self, labels: np.ndarray) -> np.ndarray:
        if not (self.balanced and len(labels)):
            return np.ones(len(labels))
        return np.asarray(len(labels) / len(np.unique(labels)) / np.bincount(labels)[labels])

    @cached_property
    def _waves(self) -> np.ndarray:
        """For two Gaussian kernels, which reach as far as the usual distance between rows, and half as far."""
        deviations = self.vectors.std(0)
        usual = np.sqrt(np.square(deviations / (deviations + 0.3)).sum() + 1e-6)
        waves = np.random.default_rng(0).normal(size=(len(deviations), _WAVES)) * np.resize([1, 2], _WAVES)
        return np.asarray(waves / usual / (deviations[:, None] + 0.3), np.float32)

    def _fit_bumps(self, rows: np.ndarray, labels: np.ndarray) -> Bumps:
        """Averaged over how much of the change is by place, and how much by predicted class."""
        some = spread(len(rows), 1000)
        angles, predicted = self.vectors[rows[some]] @ self._waves, self.probabilities[rows[some]]
        inputs, residuals = np.hstack([np.cos(angles), np.sin(angles), predicted]), -predicted
        residuals[np.arange(len(some)), labels[some]] += 1
        noise = max(0.1, 1 - np.square(self.probabilities).sum(1).mean()) / self._row_weights(labels[some])
        fits = []
        for by_place, by_class in product((0.01, 0.1, 0.5), (0.01, 0.3)):
            prior = np.r_[np.full(2 * _WAVES, 2 * by_place / _WAVES), np.full(predicted.shape[1], by_class)]
            kernel = (inputs * prior) @ inputs.T + np.diag(noise)
            dual = np.linalg.solve(kernel, residuals)
            fits.append((-(residuals * dual).sum() / 2 - np.linalg.slogdet(kernel)[1] / 2, (inputs * prior).T @ dual))
        evidences, weights = map(np.array, zip(*fits, strict=True))
        return Bumps(self._waves, np.tensordot(softmax(evidences), weights, 1))

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self.vectors[rows], np.log(self.probabilities[rows] + _FLOOR)])

    def _fit(self, rows: np.ndarray, labels: np.ndarray) -> tuple[Linear, Linear, Bumps]:
        return self._fit_layer(rows, labels), self._fit_gaussians(rows, labels), self._fit_bumps(rows, labels)

    def _fit_layer(self, rows: np.ndarray, labels: np.ndarray) -> Linear:
        """The model's own predictions are the prior, worth `_PRIOR_ROWS` labels."""
        n_classes, prior = self.probabilities.shape[1], spread(len(self.vectors), 600)
        top = np.argsort(-self.probabilities[prior], axis=1)[:, :2]
        believed = np.take_along_axis(self.probabilities[prior], top, 1)
        everyone = np.arange(n_classes)  # so that each class has a logit
        inputs = self._inputs(np.concatenate([rows, np.repeat(prior, 2), self.probabilities.argmax(0)]))
        own = self._row_weights(labels)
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
