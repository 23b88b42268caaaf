"""A fitted model: everything between read inputs and predictions, and what it remembers of its data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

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
from acclimate.selection.evidence import Rehearsal
from acclimate.tasks.classification import Classification
from acclimate.tasks.regression import Regression


@dataclass(frozen=True)
class SourceRecord:
    """What stands in for the source once it is gone."""

    model: SourceModel
    marginals: Marginals
    overlap: Overlap
    rehearsal: Rehearsal | None = None


@dataclass(frozen=True)
class TargetRecord:
    """What a model was fitted for."""

    marginals: Marginals
    likeness: np.ndarray | None
    """`Novelty.levels`."""
    labelled: np.ndarray
    """The checksums of the labelled rows that it learnt from."""


@dataclass
class Model:
    task: Classification | Regression
    layout: Layout
    preparation: Preparation
    predictor: Predictor
    source: SourceRecord | None
    target: TargetRecord | None
    """Format 1 had neither."""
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

    def records(self, job: str) -> tuple[SourceRecord, TargetRecord]:
        if self.source is None or self.target is None:
            raise InputError(
                f"This model was saved in format 1, with no source profile, which {job} needs. Fit it again."
            )
        return self.source, self.target

    def prepare(self, data: Data) -> Prepared:
        if self.preparation.encoder.reads not in (kind := kind_of(data.inputs), "any"):
            raise InputError(
                f"This model was fitted on {self.preparation.encoder.reads} input, but was given {kind} input."
            )
        return self.preparation.prepare(data.inputs, self.device)

    def outputs(self, rows: Rows) -> Iterator[np.ndarray]:
        """Probabilities or amounts, a chunk of rows at a time."""
        for outputs in self.preparation.outputs(self.predictor, rows, self.device, "Predicting", self.task.n_outputs):
            yield self.task.finish(outputs.double()).numpy()

    def features(self, rows: Rows) -> np.ndarray:
        return self.preparation.all_outputs(self.predictor.features, rows, self.device).numpy()

    @cached_property
    def width(self) -> int:
        """Of `features`."""
        encoder, scaling = self.preparation.encoder, self.preparation.scaling
        blank = [torch.zeros(1, len(scaling.owners()))] if scaling else []
        if not scaling or encoder.keeps_inputs:
            blank += [torch.from_numpy(values[:1]) for values in encoder.example().values()]
        return int(self.features(Rows.of(*blank)).shape[1])
