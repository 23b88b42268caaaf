"""Gathering what the report draws from a finished fit."""

import numpy as np

from acclimate.estimators.outcome import Outcome
from acclimate.estimators.target import Sample
from acclimate.learners.source import SOURCE_ONLY, SourceModel
from acclimate.readers.data import spread
from acclimate.report.findings import FeatureSample, Findings
from acclimate.training.trainer import SHOWN_ROWS, Trainer


def gather_findings(trainer: Trainer, source: SourceModel, sample: Sample, outcome: Outcome) -> Findings:
    n_rows = len(sample.positions)
    shown, baseline = spread(n_rows, SHOWN_ROWS), outcome.baseline.probabilities

    def beside(source_features: np.ndarray, target_features: np.ndarray, probabilities: np.ndarray) -> FeatureSample:
        classes = np.concatenate([trainer.shown.labels, probabilities[shown].argmax(1)])
        return FeatureSample(np.concatenate([source_features, target_features]), classes, len(source_features))

    vectors = trainer.outputs(source.vectors, trainer.shown.rows)
    trained = [trainer.log[name] for name in outcome.chosen if name in trainer.log and name != SOURCE_ONLY]
    adapted = trainer.outputs(outcome.predictor.features, sample.rows.subset(shown))
    # The model's features are its first network's, unless an estimator of the user's own took the networks' place.
    alike = next(
        (each.source_features for each in trained if each.source_features.shape[1] == adapted.shape[1]), vectors
    )
    return Findings(
        rows=sample.positions,
        probabilities=outcome.probabilities[:n_rows],
        unadapted=baseline[:n_rows].argmax(1),
        before=beside(vectors, sample.vectors[shown], baseline),
        after=beside(alike, adapted, outcome.probabilities) if outcome.adapted else None,
        histories={name: training.history for name, training in trainer.log.items()},
        trust=next((training.trust for training in trained if training.trust is not None), None),
    )
