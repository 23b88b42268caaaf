"""A whole fit, as straight steps."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from acclimate.assessment.estimate import Assessor
from acclimate.assessment.summary import Summary
from acclimate.estimators.encoding import encode
from acclimate.estimators.findings import gather_findings
from acclimate.estimators.outcome import decide, train_networks
from acclimate.estimators.plan import Plan
from acclimate.estimators.pool import Pool
from acclimate.estimators.summarising import summarise
from acclimate.estimators.target import Survey, record_source, survey, take_sample
from acclimate.learners.source import learn_source
from acclimate.readers.domains import Domains
from acclimate.report.findings import Findings
from acclimate.runtime.rows import Rows
from acclimate.selection.choice import choose
from acclimate.selection.evidence import Evidence
from acclimate.storage.model import Model
from acclimate.training.checkpoints import Checkpoints


class Fit(NamedTuple):
    model: Model
    summary: Summary
    evidence: Evidence
    survey: Survey
    target: Rows
    findings: Callable[[], Findings]
    """Only a report needs them."""


def fit(domains: Domains, plan: Plan, checkpoints: Checkpoints | None = None) -> Fit:
    # Encode each domain once.
    encoded = encode(domains, plan, checkpoints or Checkpoints())
    trainer, preparation = encoded.trainer, encoded.trainer.preparation

    # Learn all that the source alone can give. From here on, its record stands in for its rows.
    source = learn_source(trainer)
    record, source_sample = record_source(source, encoded)

    # See what has shifted.
    sample = take_sample(
        source, preparation, encoded.target, encoded.order, plan.recipe.evidence_rows, plan.device, encoded.labelled
    )
    seen = survey(record, preparation, sample, plan.task.balanced)

    # Fit the candidates: those in closed form, and then the networks that were asked for or may help.
    pool = Pool(source, sample.vectors, seen.shift, plan.task.balanced, encoded.labels)
    train_networks(plan, trainer, pool, sample)

    # Weigh them, and estimate their accuracy, on label-free evidence.
    evidence = pool.evidence
    assessor = Assessor.of(evidence, choose(evidence), seen.ceiling)

    # Build the model that was asked for, let it learn from any labelled rows, and calibrate it.
    outcome = decide(plan, trainer, pool, sample, assessor)
    model = Model(plan.task, domains.layout, preparation, outcome.predictor, record, plan.own_backbone is not None)
    summary = summarise(domains, plan, trainer.log, assessor, outcome, seen, source_sample.vectors, sample.vectors)
    findings = partial(gather_findings, trainer, source, sample, outcome)
    return Fit(model.to(plan.device), summary, evidence, seen, encoded.target.rows, findings)
