"""Refitting the classes on the target itself, as a Gaussian mixture."""

from dataclasses import dataclass

from acclimate.learners.adjusted import Aligned
from acclimate.learners.base import Predictor
from acclimate.learners.clustering import fit_mixture
from acclimate.learners.problem import RAW, STANDARDISED, Problem
from acclimate.profiles.source import SAME_PROPORTIONS


@dataclass(frozen=True)
class Mixture:
    name: str
    assumes: str | None = None
    """With `SAME_PROPORTIONS`, the classes are held near the source's, which repairs more where that is true."""
    view = STANDARDISED
    self_trained = True

    def fit(self, problem: Problem) -> Predictor:
        raw, standardised = problem.views[RAW], problem.views[STANDARDISED]
        assert standardised.alignment is not None
        held = self.assumes == SAME_PROPORTIONS
        mixture = fit_mixture(
            standardised.alignment.apply(problem.vectors),
            standardised.probabilities if held else (raw.probabilities + standardised.probabilities) / 2,
            problem.nearest if problem.profile.held_out.neighbours_help else None,
            problem.profile.proportions if held else None,
        )
        return Aligned(mixture, *standardised.alignment)
