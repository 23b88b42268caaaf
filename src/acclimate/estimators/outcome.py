"""From weighed candidates to the model that was asked for, beside the source-only model that it is compared with."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from acclimate import scores
from acclimate.assessment.estimate import Assessor, Estimate
from acclimate.estimators.plan import AUTO, Plan
from acclimate.estimators.pool import Pool, networks
from acclimate.estimators.target import Sample
from acclimate.learners import own
from acclimate.learners.base import Calibrated, Predictor
from acclimate.learners.network import Adapting, train_source_only
from acclimate.learners.source import SOURCE_ONLY, source_sample
from acclimate.learners.taught import Lesson
from acclimate.selection.choice import choose, hindrance, networks_may_help
from acclimate.training.trainer import Trainer


class Scored(NamedTuple):
    predictor: Predictor
    probabilities: np.ndarray
    """On the target's sample."""


@dataclass(frozen=True)
class Outcome:
    predictor: Predictor
    probabilities: np.ndarray
    estimate: Estimate
    baseline: Scored
    baseline_estimate: Estimate
    chosen: list[str]
    reason: str

    @property
    def adapted(self) -> bool:
        return self.chosen != [SOURCE_ONLY]


def train_networks(plan: Plan, trainer: Trainer, pool: Pool, sample: Sample) -> None:
    evidence = pool.evidence
    if plan.method == SOURCE_ONLY or (plan.method == AUTO and hindrance(evidence)):
        return
    if plan.method == AUTO and trainer.on_vectors and not networks_may_help(evidence):
        return
    # A little of the source's proportions keeps every class in training.
    proportions = 0.9 * choose(evidence).proportions + 0.1 * evidence.source_proportions
    named = Adapting(trainer, plan.method, plan.recipe.per_domain, proportions if plan.recipe.reweight else None)
    for learner in [named] if plan.is_named else networks(trainer, proportions):
        pool.train(learner, sample.rows)


def decide(plan: Plan, trainer: Trainer, pool: Pool, sample: Sample, assessor: Assessor) -> Outcome:
    baseline = _baseline(plan, trainer, pool, sample, assessor.choice.offsets[0])
    if plan.method == SOURCE_ONLY:
        estimate = assessor.estimate(baseline.probabilities)
        # It must not depend on the target even in its confidence, so it keeps the source's calibration.
        return Outcome(*baseline, estimate, baseline, estimate, [SOURCE_ONLY], "Trained source-only.")
    model, chosen, reason = _named(pool, assessor) if plan.is_named else blended(pool, assessor, baseline)
    model, chosen = taught(model, chosen, pool, assessor, plan.task.n_outputs)
    if plan.own_estimator is not None and chosen != [SOURCE_ONLY]:
        model = _own_student(plan, trainer, pool, model)
        reason = f"Taught your {type(plan.own_estimator).__name__} the target's classes. {reason}"
    return guarded(model, baseline, chosen, reason, assessor, forced=plan.is_named)


def blended(pool: Pool, assessor: Assessor, baseline: Scored) -> tuple[Scored, list[str], str]:
    choice = assessor.choice
    if choice.chosen == [0]:
        return baseline, [SOURCE_ONLY], f"Kept source-only, because {choice.reason or 'no candidate scored better'}."
    names = [pool.candidates[index].name for index in choice.chosen]
    reason = f"Blended {len(names)} of {len(pool.candidates)} candidates, with most weight on {names[0]!r}."
    return Scored(pool.blended(choice), choice.consensus), names, reason


def taught(
    model: Scored, chosen: list[str], pool: Pool, assessor: Assessor, n_classes: int
) -> tuple[Scored, list[str]]:
    """The model once it has learnt from the labelled rows, if there are any."""
    evidence = assessor.evidence
    if not len(evidence.labels):
        return model, chosen
    temperature = scores.temperature_for(model.probabilities, assessor.informed(model.probabilities).accuracy)
    probabilities = scores.with_temperature(model.probabilities, temperature)
    probabilities = np.pad(probabilities, ((0, 0), (0, n_classes - probabilities.shape[1])))
    lesson = Lesson(pool.problem.vectors, probabilities, evidence.nearest, evidence.labels, evidence.balanced)
    learnt = lesson.teach(Calibrated(model.predictor, temperature), pool.source.network)
    return Scored(*learnt), [*chosen, "the labelled rows"]


def guarded(
    model: Scored, baseline: Scored, chosen: list[str], reason: str, assessor: Assessor, *, forced: bool = False
) -> Outcome:
    """Source-only in place of a model that is estimated to be worse, and a mean confidence that equals the estimate."""
    estimate, baseline_estimate = assessor.informed(model.probabilities), assessor.informed(baseline.probabilities)
    if estimate.accuracy < baseline_estimate.accuracy and not forced:
        model, estimate, chosen = baseline, baseline_estimate, [SOURCE_ONLY]
        reason = "Kept source-only, because the adapted model was estimated to be worse."
    outcome = Outcome(*model, estimate, baseline, baseline_estimate, chosen, reason)
    if not assessor.evidence.shift and not outcome.adapted:
        return outcome
    temperature = scores.temperature_for(model.probabilities, estimate.accuracy)
    calibrated = scores.with_temperature(model.probabilities, temperature)
    return replace(outcome, predictor=Calibrated(model.predictor, temperature), probabilities=calibrated)


def source_only(pool: Pool, offset: np.ndarray) -> Scored:
    predictor = pool.source.on_inputs(Calibrated(pool.source.committee, offset=offset))
    return Scored(predictor, scores.reweighted(pool.candidates[0].probabilities, np.exp(offset)))


def _baseline(plan: Plan, trainer: Trainer, pool: Pool, sample: Sample, offset: np.ndarray) -> Scored:
    """The user's own estimator, a network of the same budget beside a named method, or else the committee."""
    if plan.own_estimator is not None:
        predictor = own.fit_on_source(plan.own_estimator, *source_sample(trainer), plan.seed)
    elif plan.is_named and trainer.on_vectors:
        predictor = train_source_only(trainer, SOURCE_ONLY, trainer.source)
    else:
        return source_only(pool, offset)
    predictor = Calibrated(predictor, offset=offset).to(trainer.device)
    return Scored(predictor, softmax(trainer.outputs(predictor, sample.rows), axis=1))


def _named(pool: Pool, assessor: Assessor) -> tuple[Scored, list[str], str]:
    candidate, offset = pool.candidates[-1], assessor.choice.offsets[-1]
    model = Scored(
        Calibrated(pool.predictors[-1], offset=offset), scores.reweighted(candidate.probabilities, np.exp(offset))
    )
    return model, [candidate.name], f"Trained {candidate.name}."


def _own_student(plan: Plan, trainer: Trainer, pool: Pool, teacher: Scored) -> Scored:
    """Labelled rows come to it with the teacher's cross-validated answers, so that their own can still score it."""
    vectors = pool.problem.vectors
    target = vectors, teacher.probabilities
    student = own.fit_on_target(plan.own_estimator, source_sample(trainer), target, pool.source.profile, plan.seed)
    return Scored(student, student.probabilities(vectors))
