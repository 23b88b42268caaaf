"""A whole fit, and an adaptation without the source, as straight steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from acclimate import scores
from acclimate.encoders.preparation import Prepared
from acclimate.estimators import classifying, regressing
from acclimate.estimators.encoding import blind_order, encode
from acclimate.estimators.findings import gather_findings
from acclimate.estimators.job import Job, Solution, WithSource
from acclimate.estimators.plan import Plan
from acclimate.estimators.pool import EARLIER
from acclimate.estimators.rehearsing import rehearse
from acclimate.estimators.summarising import summarise_adaptation, summarise_fit
from acclimate.estimators.target import record_source, row_checksums, survey, take_sample
from acclimate.learners.cautious import Cautious
from acclimate.learners.source import SOURCE_ONLY, learn_source, source_sample
from acclimate.learners.tuned import FirstInput
from acclimate.profiles.marginals import Marginals
from acclimate.readers.data import Data
from acclimate.readers.domains import Domains
from acclimate.readers.labels import with_new_classes
from acclimate.readers.layout import Layout
from acclimate.report.findings import Findings
from acclimate.runtime.rows import Rows
from acclimate.storage.model import Model, TargetRecord
from acclimate.tasks.classification import Classification
from acclimate.training.checkpoints import Checkpoints

EVIDENCE_ROWS = 4000


class Fit(NamedTuple):
    model: Model
    summary: dict[str, Any]
    job: Job[Any]
    solution: Solution
    target: Rows
    findings: Callable[[], Findings]
    """Only a report needs them."""


def steps_for(task: object) -> Any:
    """The module with a task's own `solve` and `estimate`."""
    return classifying if isinstance(task, Classification) else regressing


def fit(domains: Domains, plan: Plan, checkpoints: Checkpoints | None = None) -> Fit:
    # Encode each domain once.
    encoded = encode(domains, plan, checkpoints or Checkpoints())
    trainer, preparation, task = encoded.trainer, encoded.trainer.preparation, plan.task

    # Learn all that the source alone can give. From here on, its record stands in for its rows.
    rows = source_sample(trainer)
    source, rehearsal = learn_source(trainer, rows, plan.class_names), None
    source = replace(source, network=FirstInput()) if plan.tuning else source
    if isinstance(task, Classification):
        rehearsal = rehearse(rows, tabular=plan.encoder.tabular, balanced=task.balanced, seed=plan.seed)
        task = replace(task, classes=domains.all_classes)
    record, shown = record_source(source, encoded, rehearsal)

    # See what has shifted.
    most = plan.recipe.evidence_rows
    sample = take_sample(source, preparation, encoded.target, encoded.order, most, plan.device, encoded.labelled)
    seen = survey(record, preparation, sample, task.balanced)

    # Fit the candidates, weigh them and estimate the result, in the task's own way.
    job: Job[Any] = Job(
        task,
        record,
        preparation,
        plan.device,
        sample,
        seen,
        encoded.labels,
        WithSource(plan, trainer, rows, encoded.pixels),
    )
    solution = steps_for(task).solve(job)

    # Keep what later batches will be held against.
    met = rows.vectors if plan.method == SOURCE_ONLY else np.concatenate([rows.vectors, sample.vectors])
    model = _finished(job, solution, domains.layout, met, _checksums(encoded.labelled), plan.own_backbone is not None)
    summary = summarise_fit(domains, job, solution, scores.separability(shown.vectors, sample.vectors))
    return Fit(model, summary, job, solution, encoded.target.rows, partial(gather_findings, job, solution))


def adapt(model: Model, summary: dict[str, Any], batch: Data, labelled: Data | None) -> Fit:
    """It starts from the source's record every time, so that errors cannot build up from one batch to the next."""
    record, fitted_for = model.records("adapt")
    task, labels, device = model.task, np.empty(0, int), model.device
    if labelled is not None and labelled.labels is not None:
        labels = labelled.labels
    if isinstance(task, Classification):
        classes = task.classes[: len(record.model.profile.counts)]
        classes, labels = with_new_classes(labels, classes) if len(labels) else (classes, labels)
        task = replace(task, classes=classes)

    target, known = model.prepare(batch), model.prepare(labelled) if labelled else None
    sample = take_sample(
        record.model, model.preparation, target, blind_order(batch.inputs), EVIDENCE_ROWS, device, known
    )
    seen = survey(record, model.preparation, sample, task.balanced)
    # The present model may hold networks and lessons that cannot be had again, and is of use on a like batch.
    is_alike = not fitted_for.marginals.compare(sample.columns).drifted.any()
    earlier = (
        model.predictor
        if is_alike and summary["chosen"] != [SOURCE_ONLY] and EARLIER not in summary["chosen"]
        else None
    )
    job: Job[Any] = Job(task, record, model.preparation, device, sample, seen, labels, earlier=earlier)
    solution = steps_for(task).solve(job)

    met = np.concatenate([record.model.profile.prototypes, sample.vectors])
    trained_on = np.union1d(fitted_for.labelled, _checksums(known))
    adapted = _finished(job, solution, model.layout, met, trained_on, model.own_backbone)
    facts = summarise_adaptation(summary, batch, job, solution)
    return Fit(adapted, facts, job, solution, target.rows, partial(gather_findings, job, solution))


def _checksums(labelled: Prepared | None) -> np.ndarray:
    return np.empty(0, np.int64) if labelled is None else row_checksums(labelled)


def _finished(
    job: Job[Any], solution: Solution, layout: Layout, met: np.ndarray, trained_on: np.ndarray, own_backbone: bool
) -> Model:
    """`met` are feature vectors of the rows that the model has met."""
    predictor = solution.model.predictor
    if isinstance(solution.task, Classification):
        predictor = Cautious.around(predictor, job.source.model.network, met)
    target = TargetRecord(
        Marginals.of(job.sample.columns), solution.novelty.levels if solution.novelty else None, trained_on
    )
    return Model(solution.task, layout, job.preparation, predictor, job.source, target, own_backbone).to(job.device)
