"""A regression's own steps: from the source's models to the one that was asked for, and its estimated error."""

from dataclasses import replace
from typing import Any

import numpy as np

from acclimate.assessment import errors
from acclimate.assessment.estimate import Effect
from acclimate.assessment.summary import LABELLED_ROWS, NO_EFFECT, AmountFacts
from acclimate.estimators.job import Job, Scored, Solution
from acclimate.estimators.plan import AUTO
from acclimate.learners import own
from acclimate.learners.adjusted import Aligned
from acclimate.learners.amounts import Corrected, Expectation, Mean, fit_correction
from acclimate.learners.base import Predictor
from acclimate.learners.network import Adapting, NetworkPredictor, train_source_only
from acclimate.learners.source import SOURCE_ONLY
from acclimate.selection.amounts import AmountEvidence, mahalanobis_offset, weigh
from acclimate.selection.choice import hindrance
from acclimate.tasks.regression import Regression

AmountJob = Job[Regression]
_NETWORK = "alda"
_VERDICTS: dict[Effect, str] = {
    "none": NO_EFFECT,
    "unsure": "It is unsure whether adapting helped: for an amount, only labels can tell.",
    "helped": "Adapting helped: it clearly lowered the error on the labelled rows.",
}


def solve(job: AmountJob) -> Solution:
    # Run the source's models on the target, as it is and centred, and weigh them on label-free evidence.
    evidence, candidates = _evidence(job)
    if job.fit and job.method == AUTO and not hindrance(len(job.sample.vectors), evidence.shift):
        evidence = _with_network(job, evidence, candidates)
    weights, why_not = weigh(evidence)

    # Build the model that was asked for.
    baseline = _baseline(job, evidence)
    model, chosen, reason = baseline, [SOURCE_ONLY], "Trained source-only."
    if job.method == AUTO and why_not:
        reason = f"Kept source-only, because {why_not}."
    elif job.method == AUTO:
        model, chosen = _blended(job, evidence, candidates, weights)
        reason = f"Blended {len(chosen)} of {len(candidates)} candidates, with most weight on {chosen[0]!r}."
    elif job.method != SOURCE_ONLY and job.fit:
        learner = Adapting(job.fit.trainer, job.method)
        model, chosen, reason = _scored(job, _of_bins(job, learner.fit())), [learner.name], f"Trained {learner.name}."
    estimate, plain = (errors.estimate_error(evidence, weights, each.outputs[:, 0]) for each in (model, baseline))
    effect: Effect = "none" if chosen == [SOURCE_ONLY] else "unsure"

    # Let it learn from any labelled rows, whose errors when left out then give the estimate.
    if len(job.labels) and job.method != SOURCE_ONLY:
        amounts, vectors = job.task.standardised(job.labels), job.sample.vectors
        layer, left_out = fit_correction(vectors, model.outputs[:, 0], amounts, evidence.held_out.error)
        missed = amounts - baseline.outputs[-len(amounts) :, 0]
        model = Scored(
            Corrected(model.predictor, job.source.model.network, layer),
            model.outputs + layer.logits(np.hstack([model.outputs, vectors])),
        )
        estimate, plain = errors.informed_error(estimate, left_out), errors.informed_error(plain, missed)
        chosen, reason = [*chosen, LABELLED_ROWS], f"{reason} Then learnt from {len(amounts):,} labelled rows."
        effect = "helped" if estimate.high < plain.error else "unsure"

    if job.fit and job.fit.plan.own_estimator is not None and chosen != [SOURCE_ONLY]:
        model = _own_student(job, model)
    quantiles = evidence.held_out.quantiles * estimate.for_intervals / evidence.held_out.error
    task, scale = replace(job.task, errors=(job.task.scale * quantiles).tolist()), job.task.scale
    facts = AmountFacts(
        metric="rmse",
        chosen=chosen,
        reason=reason,
        effect=effect,
        verdict=_VERDICTS[effect],
        estimated_rmse=scale * estimate.error,
        estimated_rmse_range=[scale * estimate.low, scale * estimate.high],
        source_only_estimated_rmse=scale * plain.error,
        held_out_source_rmse=scale * evidence.held_out.error,
        outcome={
            "source_mean": task.centre,
            "source_deviation": scale,
            "predicted_mean": task.centre + scale * float(model.outputs.mean()),
            "predicted_deviation": scale * float(model.outputs.std()),
        },
        candidates=_candidate_rows(
            evidence, [*candidates], _shares(evidence, weights) * (job.method == AUTO and not why_not), scale
        ),
        warnings=[errors.UNSEEN_SHIFT] * (bool(evidence.shift) and not len(job.labels)),
    )
    return Solution(task, model, baseline, facts, evidence)


def estimate(job: AmountJob) -> tuple[list[float], None]:
    """The earlier model's error, between the ends of its range."""
    assert job.earlier is not None
    evidence = _evidence(job)[0]
    found = errors.estimate_error(evidence, weigh(evidence)[0], job.outputs(job.earlier)[:, 0])
    return [job.task.scale * value for value in found[:3]], None


def _evidence(job: AmountJob) -> tuple[AmountEvidence, dict[str, Predictor]]:
    source, vectors = job.source.model, job.sample.vectors
    committee, held_out = source.committee, source.errors
    assert isinstance(committee, Mean)
    assert held_out is not None
    mean, continuous = source.profile.moments(source.profile.proportions)[0], held_out.continuous
    shift = (mean - vectors.mean(0)) * continuous
    candidates: dict[str, Predictor] = dict(zip(held_out.members, committee.members, strict=True))
    candidates |= {f"{name}, centred": Aligned(member, np.ones(1), shift) for name, member in candidates.items()}
    outputs = np.array([each.to(job.device).logits(vectors)[:, 0] for each in candidates.values()])
    offset = mahalanobis_offset(vectors[:, continuous], mean[continuous])
    weights = committee.weights.cpu().numpy()
    return AmountEvidence(outputs.reshape(2, len(weights), -1), weights, held_out, job.survey.shift, offset), candidates


def _with_network(job: AmountJob, evidence: AmountEvidence, candidates: dict[str, Predictor]) -> AmountEvidence:
    """ALDA joins the `candidates`, unless its source-only start shows that it would get no vote."""
    assert job.fit is not None
    trainer, held = job.fit.trainer, job.fit.trainer.held_out[1]
    if not len(held.answers):
        return evidence
    start = _of_bins(job, NetworkPredictor(trainer.start()[0], job.preparation.encoder.views)).to(job.device)
    missed = trainer.outputs(start, held.rows)[:, 0] - job.task.from_answers(held.answers)
    tried = replace(evidence, network_error=float(np.sqrt(np.square(missed).mean())) + 1e-6)
    if not tried.network_weight:
        return evidence
    candidates[_NETWORK] = _of_bins(job, Adapting(trainer, _NETWORK).fit())
    return replace(tried, network=job.outputs(candidates[_NETWORK])[:, 0])


def _scored(job: AmountJob, predictor: Predictor) -> Scored:
    return Scored(predictor, job.outputs(predictor))


def _of_bins(job: AmountJob, network: Predictor) -> Predictor:
    return Expectation(network, np.array(job.task.knots))


def _baseline(job: AmountJob, evidence: AmountEvidence) -> Scored:
    """The user's own estimator, a network of the same budget beside a named method, or else the committee."""
    if job.fit:
        plan, trainer, source, _ = job.fit
        if plan.own_estimator is not None:
            amounts = job.task.from_answers(source.answers)
            return _scored(job, own.fitted_copy(plan.own_estimator, source.vectors, amounts, plan.seed))
        if plan.is_named and trainer.on_vectors:
            return _scored(job, _of_bins(job, train_source_only(trainer, SOURCE_ONLY, trainer.source)))
    return Scored(job.source.model.on_inputs(job.source.model.committee), evidence.source_only[:, None])


def _blended(
    job: AmountJob, evidence: AmountEvidence, candidates: dict[str, Predictor], weights: np.ndarray
) -> tuple[Scored, list[str]]:
    shares = dict(zip(candidates, _shares(evidence, weights), strict=False))
    names = sorted(filter(shares.get, shares), key=lambda name: -shares[name])
    members = [name for name in names if name != _NETWORK]
    blend = job.source.model.on_inputs(
        Mean([candidates[name] for name in members], np.array([*map(shares.get, members)]))
    )
    if _NETWORK in names:
        blend = Mean([candidates[_NETWORK], blend], np.array([shares[_NETWORK], 1]))
    return Scored(blend, evidence.blend(weights)[:, None]), names


def _shares(evidence: AmountEvidence, weights: np.ndarray) -> np.ndarray:
    return np.append(weights.ravel() * (1 - evidence.network_weight), evidence.network_weight)


def _own_student(job: AmountJob, teacher: Scored) -> Scored:
    assert job.fit is not None
    plan = job.fit.plan
    return _scored(job, own.fitted_copy(plan.own_estimator, job.sample.vectors, teacher.outputs[:, 0], plan.seed))


def _candidate_rows(
    evidence: AmountEvidence, names: list[str], weights: np.ndarray, scale: float
) -> list[dict[str, Any]]:
    held_out = [*np.tile(evidence.held_out.member_errors, 2), evidence.network_error]
    return [
        {"name": name, "chosen": bool(weight), "weight": round(float(weight), 6), "held_out_rmse": scale * float(error)}
        for name, weight, error in zip(names, weights, held_out, strict=False)
    ]
