"""What a learner is given, and what it must provide."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from acclimate import scores
from acclimate.learners.base import Blend, Calibrated, Predictor
from acclimate.learners.committee import NEIGHBOURS
from acclimate.profiles.source import Alignment, SourceProfile

RAW, STANDARDISED, AT_PROPORTIONS = "raw", "standardised", "standardised at the estimated proportions"


@dataclass(frozen=True)
class View:
    """The target as the source's models see it, under one guess at what changed."""

    alignment: Alignment | None
    probabilities: np.ndarray
    disagreement: float
    """Among the source's models."""
    distance: float
    """From the source's prototypes, where 1 is usual."""


class LabelShift(NamedTuple):
    proportions: np.ndarray
    fit: float
    """1 where those proportions account for the features' movement to within chance, and near 0 under drift."""


@dataclass(frozen=True)
class Problem:
    """The source's committee and profile beside a sample of the target's feature vectors. No source row is here."""

    committee: Predictor
    profile: SourceProfile
    vectors: np.ndarray

    @cached_property
    def nearest(self) -> np.ndarray:
        return scores.neighbours(self.vectors, NEIGHBOURS)

    @cached_property
    def views(self) -> dict[str, View]:
        usual = self.profile.proportions
        shifted = scores.reweighted(self._raw.probabilities, self.label_shift.proportions / usual).mean(0)
        return {RAW: self._raw, STANDARDISED: self._view(usual), AT_PROPORTIONS: self._view(shifted)}

    @cached_property
    def label_shift(self) -> LabelShift:
        """Saerens' EM, which takes any drift for label shift, shrunk by how much of the shift it leaves unexplained."""
        usual = estimate = self.profile.proportions
        probabilities = self._raw.probabilities
        for _ in range(50):
            weights = (estimate / usual).astype(np.float32)
            counted = weights * (probabilities.T @ (1 / (probabilities @ weights))) / len(probabilities)
            estimate = 0.98 * counted + 0.02 * usual
        moments, path = (self.vectors.mean(0), self.vectors.std(0)), np.linspace(usual, estimate, 11)
        left = np.array([self.profile.drift(*moments, proportions) for proportions in path])
        by_chance = 1.5 * (1 / self.profile.counts.sum() + 1 / len(self.vectors))
        explained = min(1.0, float((left[0] - left.min()) / max(left[0] - by_chance, by_chance)))
        fit = float(min(1, 2 * by_chance / max(left.min(), 1e-12)) ** 2)
        return LabelShift(usual + explained**0.5 * (path[left.argmin()] - usual), fit)

    @cached_property
    def _raw(self) -> View:
        return self._view(None)

    def _view(self, proportions: np.ndarray | None) -> View:
        alignment = None if proportions is None else self.profile.alignment(self.vectors, proportions)
        vectors = self.vectors if alignment is None else alignment.apply(self.vectors)
        assert isinstance(self.committee, Calibrated)
        blend = self.committee.base
        assert isinstance(blend, Blend)
        members = np.stack([member.probabilities(vectors) for member in blend.members])
        logits = np.log(np.tensordot(blend.weights.cpu().numpy(), members, 1).clip(1e-30)) / self.committee.temperature
        distance = float(self.profile.distances(vectors).mean())
        return View(alignment, softmax(logits, axis=1), scores.disagreement(members), distance)


class Learner(Protocol):
    """One way to adapt. Selection sees only what it declares here, and its predictor's outputs."""

    @property
    def name(self) -> str: ...

    @property
    def view(self) -> str:
        """The view of the target that it builds on."""

    @property
    def self_trained(self) -> bool:
        """Whether it learns from its own predictions, which makes its confidence worthless as evidence."""

    @property
    def assumes(self) -> str | None:
        """`LABEL_SHIFT` alone, `SAME_PROPORTIONS` in both domains, or neither."""

    def fit(self, problem: Problem) -> Predictor: ...
