"""A whole run: train the candidates, choose, calibrate, and put the result into words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from acclimate import scores
from acclimate.auto import trust
from acclimate.auto.candidates import AUTO, BASELINE, SOURCE_ONLY, Candidate, pool
from acclimate.auto.choice import Choice, choose
from acclimate.auto.findings import Findings, gather_findings
from acclimate.auto.trained import Trained, train_candidate, untrained_baseline
from acclimate.auto.trainer import Trainer
from acclimate.auto.warm_up import WarmUp, warm_up
from acclimate.auto.wording import NO_TARGET, reason_for, verdict_for, warnings_for
from acclimate.methods.registry import MethodFactory
from acclimate.model import Ensemble


class Evidence(NamedTuple):
    """What `choose` is given beside the candidates' outputs."""

    nearest: np.ndarray
    source_shares: np.ndarray
    target_shares: np.ndarray


@dataclass(frozen=True)
class Outcome:
    ensemble: Ensemble
    summary: dict[str, Any]
    findings: Callable[[], Findings]
    """Only a report needs them."""
    outputs: list[np.ndarray]
    """Each candidate's probabilities on the target's `rows`, to try other rules of choice on."""
    rows: np.ndarray
    evidence: Evidence


def adapt(
    trainer: Trainer, method: str | MethodFactory, classes: np.ndarray, order: np.ndarray, *, has_target: bool
) -> Outcome:
    views = trainer.preparation.encoder.views
    start = warm_up(trainer)
    trained = _train_pool(start, method if has_target else SOURCE_ONLY)
    outputs = [each.probabilities for each in trained]
    diverged = [bool(each.history.diverged) for each in trained]
    evidence = Evidence(start.nearest, trainer.source_shares.numpy(), start.target_shares.numpy())
    choice = choose(outputs, *evidence, diverged, _known_rows(start))
    chosen = choice.chosen if method == AUTO else [len(trained) - 1]
    final = np.mean([outputs[index] for index in chosen], axis=0)

    source_accuracy, unadapted = start.accuracy, start.calibrated_on_target()
    sound = [outputs[index] for index in range(1, len(trained)) if not choice.faults[index]]
    judge = trust.judge(unadapted, sound or [unadapted], start.nearest, source_accuracy)

    def estimate(probabilities: np.ndarray) -> float:
        return scores.expected_accuracy(probabilities, judge) if has_target else source_accuracy

    # Source-only must not depend on the target even in its confidence.
    if len(trained) == 1:
        on_held = trainer.probabilities(trained[0].network, start.held.rows)
        temperature = scores.temperature_for(on_held, source_accuracy)
    else:
        temperature = scores.temperature_for(final, estimate(final))

    summary: dict[str, Any] = {
        "method": AUTO if method == AUTO else trained[-1].candidate.method_name,
        "chosen": [trained[index].candidate.name for index in chosen],
        "classes": classes.tolist(),
        "estimated_accuracy": estimate(final),
        "estimated_accuracy_range": trust.accuracy_range(estimate(final), outputs[0], judge),
        "source_only_estimated_accuracy": estimate(outputs[0]),
        "held_out_source_accuracy": source_accuracy,
        **_shift_facts(start, final, classes, has_target),
        "candidates": _candidate_rows(trained, choice, chosen, estimate),
        "reason": reason_for(method == AUTO and has_target, trained, chosen, choice),
    }
    summary["verdict"] = verdict_for(summary)
    unasked = [NO_TARGET] if method == AUTO else []
    summary["warnings"] = warnings_for(summary, trained, chosen, final, sound, unadapted) if has_target else unasked

    calibrated = scores.with_temperature(final, temperature)
    ensemble = Ensemble([trained[index].network for index in chosen], views, temperature).eval()
    rows = order[trainer.sample]
    findings = partial(gather_findings, start, trained, trained[chosen[0]], calibrated, rows)
    return Outcome(ensemble, summary, findings, outputs, rows, evidence)


def _train_pool(start: WarmUp, method: str | MethodFactory) -> list[Trained]:
    """Source-only first, then what was asked for."""
    trainer = start.trainer
    if method == SOURCE_ONLY:
        return [train_candidate(start, BASELINE)]
    if method == AUTO:
        others = pool(trainer.on_vectors, trainer.source_shares.numpy(), start.target_shares.numpy())
        return [train_candidate(start, candidate) for candidate in [BASELINE, *others]]
    # Training a whole network only to compare with would add half to the run, so the warm-up stands in for it.
    baseline = train_candidate(start, BASELINE) if trainer.on_vectors else untrained_baseline(start)
    return [baseline, train_candidate(start, Candidate(method, trainer.recipe.per_domain, trainer.recipe.reweight))]


def _known_rows(start: WarmUp) -> tuple[np.ndarray, np.ndarray] | None:
    """The sample's rows next to each labelled target row. Candidates train on the labelled rows themselves."""
    if (anchors := start.trainer.anchors) is None:
        return None
    distances = torch.cdist(start.vectors(anchors.rows), start.target_vectors)
    return distances.topk(min(5, distances.shape[1]), largest=False).indices.numpy(), anchors.labels


def _shift_facts(start: WarmUp, final: np.ndarray, classes: np.ndarray, has_target: bool) -> dict[str, Any]:
    shares = {"source_shares": start.trainer.source_shares.numpy(), "target_shares": scores.predicted_shares(final)}
    domains = start.reference.vectors.numpy(), start.target_vectors.numpy()
    shift = trust.describe_shift(
        scores.separability(*domains) if has_target else 0.5, scores.share_distance(*shares.values())
    )
    named = {key: dict(zip(map(str, classes), values.tolist(), strict=True)) for key, values in shares.items()}
    return {"shift": shift, **named}


def _candidate_rows(
    trained: list[Trained], choice: Choice, chosen: list[int], estimate: Callable[[np.ndarray], float]
) -> list[dict[str, Any]]:
    return [
        {
            "name": each.candidate.name,
            "chosen": index in chosen,
            "score": choice.score[index],
            "neighbour_agreement": choice.neighbour_agreement[index],
            "pool_agreement": choice.pool_agreement[index],
            "share_agreement": choice.share_agreement[index],
            "estimated_accuracy": estimate(each.probabilities),
            "fault": choice.faults[index],
        }
        for index, each in enumerate(trained)
    ]
