"""A fitted model: everything between read inputs and predictions, and what it remembers of its data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from acclimate.encoders.preparation import Preparation, Prepared
from acclimate.learners.base import Predictor
from acclimate.learners.source import SourceModel
from acclimate.profiles.marginals import Marginals
from acclimate.profiles.overlap import Overlap
from acclimate.readers.data import Data, kind_of
from acclimate.readers.domains import Layout
from acclimate.runtime.errors import InputError
from acclimate.runtime.hardware import CPU
from acclimate.runtime.rows import Rows
from acclimate.tasks.classification import Classification


@dataclass(frozen=True)
class SourceRecord:
    """What stands in for the source once it is gone."""

    model: SourceModel
    marginals: Marginals
    overlap: Overlap


@dataclass
class Model:
    task: Classification
    layout: Layout
    preparation: Preparation
    predictor: Predictor
    source: SourceRecord | None
    """Format 1 had none."""
    own_backbone: bool
    """Whether its networks hold a module of the user's, whose code is not saved."""
    device: torch.device = CPU

    def to(self, device: torch.device) -> "Model":
        self.device = device
        for module in [
            self.predictor,
            *([self.source.model.committee, self.source.model.network] if self.source else []),
        ]:
            if module is not None:
                module.to(device).eval()
        return self

    def prepare(self, data: Data) -> Prepared:
        if (kind := kind_of(data.inputs)) != self.preparation.encoder.reads:
            raise InputError(
                f"This model was fitted on {self.preparation.encoder.reads} input, but was given {kind} input."
            )
        return self.preparation.prepare(data.inputs, self.device)

    def outputs(self, rows: Rows) -> Iterator[np.ndarray]:
        """Probabilities, a chunk of rows at a time."""
        for outputs in self.preparation.outputs(self.predictor, rows, self.device, "Predicting"):
            yield self.task.finish(outputs.double()).numpy()

    def features(self, rows: Rows) -> np.ndarray:
        return self.preparation.all_outputs(self.predictor.features, rows, self.device).numpy()
