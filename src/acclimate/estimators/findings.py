"""Gathering what the report draws from a finished fit."""

from typing import Any

import numpy as np

from acclimate.estimators.job import Job, Solution
from acclimate.learners.source import SOURCE_ONLY
from acclimate.readers.data import spread
from acclimate.report.findings import FeatureSample, Findings
from acclimate.tasks.regression import Regression
from acclimate.training.trainer import SHOWN_ROWS


def gather_findings(job: Job[Any], solution: Solution) -> Findings:
    sample, source, task, chosen = job.sample, job.source.model, solution.task, solution.facts["chosen"]
    n_rows, log = len(sample.positions), job.fit.trainer.log if job.fit else {}
    shown, outputs = spread(n_rows, SHOWN_ROWS), [each.outputs[:n_rows] for each in (solution.baseline, solution.model)]
    if isinstance(task, Regression):
        names = [f"near {task.centre + task.scale * knot:.3g}" for knot in task.knots]
        was, now = (np.abs(each - task.knots).argmin(1) for each in outputs)
    else:
        names, (was, now) = [*map(str, task.classes)], (each.argmax(1) for each in outputs)

    # Once the source's rows are gone, its prototypes stand in for them.
    vectors, classes = source.profile.prototypes[:SHOWN_ROWS], source.profile.prototype_classes[:SHOWN_ROWS]
    if job.fit:
        vectors, classes = (
            job.fit.trainer.outputs(source.vectors, job.fit.trainer.shown.rows),
            job.fit.trainer.shown.labels,
        )

    def beside(source_features: np.ndarray, target_features: np.ndarray, predicted: np.ndarray) -> FeatureSample:
        together = np.concatenate([source_features, target_features])
        return FeatureSample(together, np.concatenate([classes, predicted[shown]]), len(source_features))

    trained = [log[name] for name in chosen if name in log and name != SOURCE_ONLY]
    adapted = job.preparation.all_outputs(
        solution.model.predictor.features, sample.rows.subset(shown), job.device
    ).numpy()
    # The model's features are its first network's, unless an estimator of the user's own took the networks' place.
    spaces = [*(each.source_features for each in trained), vectors]
    alike = next((features for features in spaces if features.shape[1] == adapted.shape[1]), None)
    has_unknown = solution.novelty is not None and solution.facts.get("unknown_share")
    return Findings(
        rows=sample.positions,
        names=names,
        predicted=now,
        unadapted=was,
        confidence=None if isinstance(task, Regression) else outputs[1].max(1),
        novelty=solution.novelty.scores[:n_rows] if solution.novelty and has_unknown else None,
        before=beside(vectors, sample.vectors[shown], was),
        after=beside(alike, adapted, now) if chosen != [SOURCE_ONLY] and alike is not None else None,
        histories={name: training.history for name, training in log.items()},
        trust=next((training.trust for training in trained if training.trust is not None), None),
    )
