"""Gathering a fit's summary from its parts."""

from typing import Any

import numpy as np

from acclimate import scores
from acclimate.assessment import summary as words
from acclimate.assessment.estimate import Assessor
from acclimate.assessment.summary import Summary
from acclimate.estimators.outcome import Outcome
from acclimate.estimators.plan import AUTO, Plan
from acclimate.estimators.target import Survey
from acclimate.methods.registry import method_name
from acclimate.readers.domains import Domains
from acclimate.training.trainer import Training


def summarise(
    domains: Domains,
    plan: Plan,
    trainings: dict[str, Training],
    assessor: Assessor,
    outcome: Outcome,
    seen: Survey,
    source_vectors: np.ndarray,
    target_vectors: np.ndarray,
) -> Summary:
    separability = 0.5 if domains.target is None else scores.separability(source_vectors, target_vectors)
    facts: Any = {
        "method": method_name(plan.method),
        **judgement(assessor, outcome, seen, domains.classes, separability),
        "data": plan.encoder.describe(),
        "source_rows": [len(labels) for labels in domains.labels],
        "target_rows": 0 if domains.target is None else len(domains.target.inputs),
        "steps": plan.recipe.steps,
        "batch_size": plan.recipe.batch_size,
        "seed": plan.seed,
        "notes": domains.notes,
    }
    facts["warnings"] = _training_warnings(trainings, outcome.chosen) + facts["warnings"]
    if domains.target is None:
        # Its rows stood in for the target, and models are surer of rows that they trained on.
        accuracy, reach = facts["held_out_source_accuracy"], outcome.estimate.reach
        facts |= {
            **dict.fromkeys(["estimated_accuracy", "source_only_estimated_accuracy"], accuracy),
            "estimated_accuracy_range": outcome.estimate._replace(accuracy=accuracy, reach=reach).range,
            "warnings": [words.NO_TARGET] * (plan.method == AUTO),
        }
    return facts


def judgement(
    assessor: Assessor, outcome: Outcome, seen: Survey, classes: np.ndarray, separability: float
) -> dict[str, Any]:
    """The part of a summary that depends on the target."""
    evidence, estimate, held_out = assessor.evidence, outcome.estimate, assessor.evidence.held_out
    effect = assessor.effect(estimate, outcome.baseline_estimate, adapted=outcome.adapted)
    proportions = {"source_shares": evidence.source_proportions, "target_shares": assessor.choice.proportions}
    return {
        "metric": "balanced" if evidence.balanced else "accuracy",
        "chosen": outcome.chosen,
        "reason": outcome.reason,
        "effect": effect,
        "verdict": words.verdict(effect, estimate.accuracy - outcome.baseline_estimate.accuracy),
        "estimated_accuracy": estimate.accuracy,
        "estimated_accuracy_range": estimate.range,
        "source_only_estimated_accuracy": outcome.baseline_estimate.accuracy,
        "held_out_source_accuracy": held_out.balanced_accuracy if evidence.balanced else held_out.accuracy,
        "shift": words.describe_shift(separability, scores.share_distance(*proportions.values())),
        "columns": seen.columns,
        "classes": classes.tolist(),
        **{key: dict(zip(map(str, classes), values.tolist(), strict=True)) for key, values in proportions.items()},
        "candidates": words.candidate_rows(assessor, outcome.chosen),
        "warnings": words.lost_column_warnings(seen.columns)
        + words.evidence_warnings(assessor, outcome.probabilities, estimate.accuracy, classes),
    }


def _training_warnings(trainings: dict[str, Training], chosen: list[str]) -> list[str]:
    histories = {name: training.history for name, training in trainings.items()}
    found = [
        f"Training {name} diverged: its {history.diverged} loss stopped being finite. "
        f"It was stopped, and put back to its last good state, at step {history.done}."
        for name, history in histories.items()
        if history.diverged
    ]
    # A discriminator that ends all but certain leaves the features no gradient.
    if all(name in histories and histories[name].losses.get("domain", [1])[-1] < 0.1 for name in chosen):
        found.append(
            "The discriminator saturated: it still tells the domains apart almost perfectly, so they were not aligned."
        )
    return found
