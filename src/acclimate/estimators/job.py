"""What a task's own steps are given, and what they give back."""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from acclimate.assessment.novelty import Novelty
from acclimate.assessment.summary import Facts
from acclimate.encoders.preparation import Preparation
from acclimate.estimators.plan import AUTO, Plan
from acclimate.estimators.target import Sample, Survey
from acclimate.learners.base import Predictor
from acclimate.learners.source import SourceSample
from acclimate.runtime.rows import Rows
from acclimate.storage.model import SourceRecord
from acclimate.tasks.classification import Classification
from acclimate.tasks.regression import Regression
from acclimate.training.trainer import Trainer

AnyTask = TypeVar("AnyTask", Classification, Regression)


class WithSource(NamedTuple):
    """What only a fit has."""

    plan: Plan
    trainer: Trainer
    sample: SourceSample
    pixels: Rows | None


@dataclass(frozen=True)
class Job(Generic[AnyTask]):
    """A sample of the target beside the source's record. `fit`, `adapt` and `check` all come down to one."""

    task: AnyTask
    source: SourceRecord
    preparation: Preparation
    device: torch.device
    sample: Sample
    survey: Survey
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """Of the sample's last rows."""
    fit: WithSource | None = None
    earlier: Predictor | None = None
    """A finished model, as one more candidate."""

    @property
    def method(self) -> Any:
        return self.fit.plan.method if self.fit else AUTO

    def outputs(self, predictor: Predictor) -> np.ndarray:
        return self.preparation.all_outputs(predictor.to(self.device), self.sample.rows, self.device).numpy()


class Scored(NamedTuple):
    predictor: Predictor
    outputs: np.ndarray
    """Probabilities or standardised amounts, on the target's sample."""


@dataclass(frozen=True)
class Solution:
    task: Classification | Regression
    model: Scored
    baseline: Scored
    facts: Facts
    evidence: Any
    """What a benchmark records."""
    novelty: Novelty | None = None
