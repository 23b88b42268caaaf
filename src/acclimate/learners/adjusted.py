"""The source's committee, corrected for drifted features, for label shift, or for both."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from acclimate.learners.base import Calibrated, Predictor
from acclimate.learners.problem import RAW, STANDARDISED, Problem
from acclimate.profiles.source import LABEL_SHIFT, SAME_PROPORTIONS


class Aligned(Predictor):
    """Another predictor, behind a scale and a shift for each feature."""

    kind = "aligned"
    arguments = ("base", "scale", "shift")
    scale: Tensor
    shift: Tensor

    def __init__(self, base: Predictor, scale: np.ndarray | Tensor, shift: np.ndarray | Tensor) -> None:
        super().__init__()
        self.base = base
        self.keep(scale=scale, shift=shift)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.base(torch.addcmul(self.shift, vectors, self.scale))

    def features(self, *inputs: Tensor) -> Tensor:
        return self.base.features(torch.addcmul(self.shift, inputs[0], self.scale))


@dataclass(frozen=True)
class Adjusted:
    name: str
    view: str
    label_shift: bool = False
    self_trained = False

    @property
    def assumes(self) -> str | None:
        return {(RAW, True): LABEL_SHIFT, (STANDARDISED, False): SAME_PROPORTIONS}.get((self.view, self.label_shift))

    def fit(self, problem: Problem) -> Predictor:
        predictor: Predictor = problem.committee
        if self.label_shift:
            predictor = Calibrated(
                predictor, offset=np.log(problem.label_shift.proportions / problem.profile.proportions)
            )
        alignment = problem.views[self.view].alignment
        return predictor if alignment is None else Aligned(predictor, *alignment)
