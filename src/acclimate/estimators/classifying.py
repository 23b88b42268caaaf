"""A classification's own steps: from the pool of candidates to the model that was asked for, and its estimate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from acclimate import scores
from acclimate.assessment import summary as words
from acclimate.assessment.estimate import Assessor, Estimate
from acclimate.assessment.novelty import LEAST_ROWS, Novelty, find_novelty
from acclimate.estimators.job import Job, Scored, Solution
from acclimate.estimators.plan import AUTO
from acclimate.estimators.pool import Pool, networks
from acclimate.learners import own
from acclimate.learners.base import Calibrated
from acclimate.learners.network import Adapting, NetworkPredictor, train_source_only
from acclimate.learners.source import SOURCE_ONLY
from acclimate.learners.student import taught_network
from acclimate.learners.taught import Lesson
from acclimate.learners.tuning import Tuning
from acclimate.runtime.errors import InputError
from acclimate.selection.choice import choose, hindrance, networks_may_help, training_proportions
from acclimate.tasks.classification import Classification

ClassJob = Job[Classification]
_TUNING_METHOD = "cdan-e+mcc"


class Decision(NamedTuple):
    model: Scored
    chosen: list[str]
    reason: str


def solve(job: ClassJob) -> Solution:
    # Fit the candidates: those in closed form, and then the networks that were asked for or may help.
    pool = _pool(job)
    _train_networks(job, pool)

    # Weigh them, and estimate their accuracy, on label-free evidence.
    assessor, novelty = _assess(job, pool)

    # Build the model that was asked for, and let it learn from any labelled rows.
    baseline = _baseline(job, pool, assessor.choice.offsets[0])
    decision = Decision(baseline, [SOURCE_ONLY], "Trained source-only.")
    if job.method != SOURCE_ONLY:
        decision = _blended(pool, assessor, baseline) if job.method == AUTO else _named(pool, assessor)
        decision = _as_own(job, pool, _taught(job, assessor, decision))

    # Keep source-only in place of a model that is estimated to be worse.
    judge = assessor.estimate if job.method == SOURCE_ONLY else assessor.informed
    estimate, plain = judge(decision.model.outputs), judge(baseline.outputs)
    has_new_classes = job.task.n_outputs > len(assessor.evidence.source_proportions)
    if estimate.accuracy < plain.accuracy and job.method == AUTO and not has_new_classes:
        reason = "Kept source-only, because the adapted model was estimated to be worse."
        decision, estimate = Decision(baseline, [SOURCE_ONLY], reason), plain

    # Make the mean confidence equal the estimate. Source-only must not depend on the target even in that.
    model = decision.model
    if job.method != SOURCE_ONLY and (job.survey.shift or decision.chosen != [SOURCE_ONLY]):
        model = _at_confidence(model, estimate.accuracy)
    task = replace(job.task, classes=job.task.classes[: model.outputs.shape[1]])
    facts = _facts(job, assessor, decision._replace(model=model), estimate, plain)
    return Solution(task, model, baseline, facts, assessor.evidence, novelty)


def estimate(job: ClassJob) -> tuple[list[float], Novelty]:
    """The earlier model's accuracy, between the ends of its range."""
    pool = _pool(job)
    assessor, novelty = _assess(job, pool)
    found = assessor.estimate(pool.candidates[-1].probabilities)
    return [found.range[0], found.accuracy, found.range[1]], novelty


def _pool(job: ClassJob) -> Pool:
    source = job.source
    pool = Pool(source.model, job.sample.vectors, job.survey.shift, job.task.balanced, job.labels, source.rehearsal)
    if job.earlier is not None:
        pool.add_earlier(job.earlier, softmax(job.outputs(job.earlier), axis=1))
    return pool


def _train_networks(job: ClassJob, pool: Pool) -> None:
    evidence = pool.evidence
    if (
        job.fit is None
        or job.method == SOURCE_ONLY
        or (job.method == AUTO and hindrance(len(evidence.nearest), evidence.shift))
    ):
        return
    plan, trainer, _, pixels = job.fit
    proportions = training_proportions(evidence)
    learners = []
    if plan.is_named and not pixels:
        learners = [
            Adapting(trainer, plan.method, plan.recipe.per_domain, proportions if plan.recipe.reweight else None)
        ]
    elif not trainer.on_vectors or networks_may_help(evidence, tabular=plan.encoder.tabular):
        learners = networks(trainer, proportions)
    for learner in learners:
        pool.train(learner, trainer, job.sample.rows)
    if pixels:
        method, teacher = plan.method if plan.is_named else _TUNING_METHOD, choose(pool.evidence).consensus
        tuning = Tuning(trainer, pixels, job.sample.rows.last(), method, teacher, proportions)
        pool.train(tuning, trainer, job.sample.rows)


def _assess(job: ClassJob, pool: Pool) -> tuple[Assessor, Novelty]:
    evidence, novelty = pool.evidence, find_novelty(job.source.model.profile, job.sample.vectors)
    is_whole = not any(column["lost"] for column in job.survey.columns)  # a lost column makes rows look strange too
    unknown = novelty.group * (is_whole and len(job.sample.vectors) >= LEAST_ROWS)
    return Assessor.of(evidence, choose(evidence), job.survey.ceiling, unknown=unknown), novelty


def _baseline(job: ClassJob, pool: Pool, offset: np.ndarray) -> Scored:
    """The user's own model, a network of the same budget beside a named method, or else the committee."""
    source = job.source.model
    predictor = source.on_inputs(source.committee)
    if job.fit and job.fit.plan.own_estimator is not None:
        predictor = own.fit_on_source(
            job.fit.plan.own_estimator, job.fit.sample.vectors, job.fit.sample.labels, job.fit.plan.seed
        )
    elif job.fit and job.fit.trainer.has_trained_start and source.network:
        predictor = source.network
    elif job.fit and job.fit.pixels and job.method != AUTO:
        teacher = choose(pool.evidence.frozen).consensus if job.fit.plan.is_named else None
        predictor = Tuning(job.fit.trainer, job.fit.pixels, job.sample.rows.last(), SOURCE_ONLY, teacher).fit()
    elif job.fit and job.fit.plan.is_named and job.fit.trainer.on_vectors:
        predictor = train_source_only(job.fit.trainer, SOURCE_ONLY, job.fit.trainer.source)
    else:
        return Scored(
            Calibrated(predictor, offset=offset), scores.reweighted(pool.candidates[0].probabilities, np.exp(offset))
        )
    predictor = Calibrated(predictor, offset=offset)
    return Scored(predictor, softmax(job.outputs(predictor), axis=1))


def _blended(pool: Pool, assessor: Assessor, baseline: Scored) -> Decision:
    choice = assessor.choice
    if choice.chosen == [0]:
        return Decision(
            baseline, [SOURCE_ONLY], f"Kept source-only, because {choice.reason or 'no candidate scored better'}."
        )
    names = [pool.candidates[index].name for index in choice.chosen]
    reason = f"Blended {len(names)} of {len(pool.candidates)} candidates, with most weight on {names[0]!r}."
    return Decision(Scored(pool.blended(choice), choice.consensus), names, reason)


def _named(pool: Pool, assessor: Assessor) -> Decision:
    candidate, offset = pool.candidates[-1], assessor.choice.offsets[-1]
    outputs = scores.reweighted(candidate.probabilities, np.exp(offset))
    return Decision(
        Scored(Calibrated(pool.predictors[-1], offset=offset), outputs), [candidate.name], f"Trained {candidate.name}."
    )


def _taught(job: ClassJob, assessor: Assessor, decision: Decision) -> Decision:
    if not len(job.labels):
        return decision
    model = _at_confidence(decision.model, assessor.informed(decision.model.outputs).accuracy)
    probabilities = np.pad(model.outputs, ((0, 0), (0, job.task.n_outputs - model.outputs.shape[1])))
    lesson = Lesson(job.sample.vectors, probabilities, assessor.evidence.nearest, job.labels, job.task.balanced)
    learnt = Scored(*lesson.teach(model.predictor, job.source.model.network))
    return Decision(
        learnt,
        [*decision.chosen, words.LABELLED_ROWS],
        f"{decision.reason} Then learnt from {len(job.labels):,} labelled rows.",
    )


def _as_own(job: ClassJob, pool: Pool, teacher: Decision) -> Decision:
    """The user's own model, taught the target's classes.

    Labelled rows come to it with the teacher's cross-validated answers, so that their own can still score it.
    """
    if job.fit is None or teacher.chosen == [SOURCE_ONLY]:
        return teacher
    (plan, trainer, source, _), vectors, wanted = job.fit, job.sample.vectors, teacher.model.outputs
    if plan.own_estimator is None and not trainer.has_trained_start:
        return teacher
    if wanted.shape[1] > plan.task.n_outputs:
        raise InputError("The labels name classes that the source lacks, which an estimator of your own cannot learn.")
    if trainer.has_trained_start:
        named = dict(zip((each.name for each in pool.candidates), pool.predictors, strict=True))
        network = next(
            (named[name] for name in teacher.chosen if name in trainer.log and name != SOURCE_ONLY), source.network
        )
        assert isinstance(network, NetworkPredictor)
        student = taught_network(network, trainer.outputs(network.features, job.sample.rows), wanted)
        return teacher._replace(model=Scored(student, softmax(job.outputs(student), axis=1)))
    pupil = own.fit_on_target(
        plan.own_estimator, (source.vectors, source.labels), (vectors, wanted), pool.source.profile, plan.seed
    )
    reason = f"Taught your {type(plan.own_estimator).__name__} the target's classes. {teacher.reason}"
    return Decision(Scored(pupil, pupil.probabilities(vectors)), teacher.chosen, reason)


def _at_confidence(model: Scored, accuracy: float) -> Scored:
    temperature = scores.temperature_for(model.outputs, accuracy)
    return Scored(Calibrated(model.predictor, temperature), scores.with_temperature(model.outputs, temperature))


def _facts(
    job: ClassJob, assessor: Assessor, decision: Decision, estimate: Estimate, plain: Estimate
) -> words.ClassFacts:
    evidence, held_out, outputs = assessor.evidence, assessor.evidence.held_out, decision.model.outputs
    effect = assessor.effect(estimate, plain, adapted=decision.chosen != [SOURCE_ONLY])
    classes = job.task.classes[: outputs.shape[1]]
    in_target = outputs.mean(0) if words.LABELLED_ROWS in decision.chosen else assessor.choice.proportions
    source_shares, target_shares = (
        dict(zip(map(str, classes), np.pad(shares, (0, len(classes) - len(shares))).tolist(), strict=True))
        for shares in (evidence.source_proportions, in_target)
    )
    return words.ClassFacts(
        metric=job.task.metric,
        chosen=decision.chosen,
        reason=decision.reason,
        effect=effect,
        verdict=words.verdict(effect, estimate.accuracy - plain.accuracy),
        estimated_accuracy=estimate.accuracy,
        estimated_accuracy_range=estimate.range,
        source_only_estimated_accuracy=plain.accuracy,
        held_out_source_accuracy=held_out.balanced_accuracy if evidence.balanced else held_out.accuracy,
        unknown_share=assessor.unknown * (len(classes) == len(evidence.source_proportions)),
        classes=classes.tolist(),
        source_shares=source_shares,
        target_shares=target_shares,
        candidates=words.candidate_rows(assessor, decision.chosen),
        warnings=words.evidence_warnings(
            assessor, outputs[:, : len(evidence.source_proportions)], estimate.accuracy, classes
        ),
    )
