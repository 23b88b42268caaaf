"""A run's result as `summary.json` holds it, with its verdict and warnings in plain words."""

from typing import Any, NotRequired, TypedDict

import numpy as np

from acclimate import scores
from acclimate.assessment.drift import ColumnDrift
from acclimate.assessment.estimate import Assessor, Effect
from acclimate.runtime.errors import Quoting, listed
from acclimate.selection.choice import COLLAPSED, collapsed

NO_TARGET = "No target was given, so nothing was adapted and the estimate is for the source."
NO_EFFECT = "Adapting had no effect: this is the source-only model."
LABELLED_ROWS = "the labelled rows"


class Shift(TypedDict):
    size: str
    separability: float
    class_share_distance: float
    description: str


class CandidateRow(TypedDict):
    name: str
    chosen: bool
    weight: float
    score: float
    neighbour_agreement: float
    pool_agreement: float
    share_agreement: float
    estimated_accuracy: float
    fault: str | None


class Summary(TypedDict):
    """What every run has. `ClassFacts` or `AmountFacts` add to it."""

    task: str
    method: str
    metric: str
    chosen: list[str]
    reason: str
    effect: Effect
    verdict: str
    shift: Shift
    columns: list[ColumnDrift]
    warnings: list[str]
    data: str
    source_rows: list[int]
    target_rows: int
    steps: int
    batch_size: int
    seed: int
    notes: list[str]
    demo: NotRequired[str]


class Facts(TypedDict):
    """The part of a summary that a task's own steps give."""

    metric: str
    chosen: list[str]
    reason: str
    effect: Effect
    verdict: str
    warnings: list[str]


class ClassFacts(Facts):
    estimated_accuracy: float
    estimated_accuracy_range: list[float]
    source_only_estimated_accuracy: float
    held_out_source_accuracy: float
    unknown_share: float
    classes: list[Any]
    source_shares: dict[str, float]
    target_shares: dict[str, float]
    candidates: list[CandidateRow]


class AmountFacts(Facts):
    estimated_rmse: float
    estimated_rmse_range: list[float]
    source_only_estimated_rmse: float
    held_out_source_rmse: float
    outcome: dict[str, float]
    candidates: list[dict[str, Any]]


def verdict(effect: Effect, gain: float) -> str:
    if effect == "none":
        return NO_EFFECT
    if effect == "helped":
        return f"Adapting helped, by an estimated {100 * gain:.0f} points."
    if gain <= -0.02:
        return "It is unsure whether adapting helped, and it may well have hurt."
    return "It is unsure whether adapting helped: any gain is too small to tell without labels."


def describe_shift(separability: float, share_distance: float | None) -> Shift:
    proportions = "" if share_distance is None else f", and the class proportions differ by about {share_distance:.0%}"
    size = "small" if separability < 0.65 else "moderate" if separability < 0.9 else "large"
    return Shift(
        size=size,
        separability=separability,
        class_share_distance=share_distance or 0.0,
        description=f"The shift is {size}: a row's domain can be told {separability:.0%} of the time (50% is "
        f"chance){proportions}.",
    )


def candidate_rows(assessor: Assessor, chosen: list[str]) -> list[CandidateRow]:
    evidence, choice = assessor.evidence, assessor.choice
    rows = []
    for index, candidate in enumerate(evidence.candidates):
        probabilities = candidate.probabilities
        rows.append(
            CandidateRow(
                name=candidate.name,
                chosen=candidate.name in chosen,
                weight=round(float(choice.weights[index]), 6),
                score=float(choice.scores[index] - choice.scores[0]),
                neighbour_agreement=scores.neighbour_agreement(probabilities, evidence.nearest),
                pool_agreement=scores.pool_agreement(probabilities, [choice.consensus]),
                share_agreement=1 - scores.share_distance(probabilities.mean(0), choice.proportions),
                estimated_accuracy=assessor.informed(
                    scores.reweighted(probabilities, np.exp(choice.offsets[index]))
                ).accuracy,
                fault=choice.faults[index],
            )
        )
    return rows


def unknown_warnings(share: float, examples: list[str]) -> list[str]:
    sentence = f"About {share:.0%} of the rows fit no class of the source, and the estimate counts them as errors."
    return [Quoting(f"{sentence[:-1]}, where the clearest are {listed(examples[:5])}.")] if share else []


def lost_column_warnings(columns: list[ColumnDrift]) -> list[str]:
    lost = [column for column in columns if column["lost"]]
    found = [
        f"The column {column['name']!r} is empty, stuck or spelt in new ways in {column['lost']:.0%} more of the "
        "rows than in the source, so the model cannot use it there. The estimate allows for that."
        for column in lost[:5]
    ]
    return found + [f"So are {len(lost) - 5} more columns."] * (len(lost) > 5)


def evidence_warnings(assessor: Assessor, probabilities: np.ndarray, accuracy: float, classes: np.ndarray) -> list[str]:
    evidence, choice, found = assessor.evidence, assessor.choice, []
    if collapsed(probabilities, evidence):
        found.append(
            "The predictions collapsed to one class: nearly every row is given "
            f"{str(classes[probabilities.sum(0).argmax()])!r}. "
            "Unless the target really is like that, do not use them."
        )
    elif COLLAPSED in choice.faults:
        found.append(f"{choice.faults.count(COLLAPSED)} of the candidates collapsed to one class, and were left out.")
    agreement = [scores.pool_agreement(each.probabilities, [choice.consensus]) for each in evidence.candidates]
    if not evidence.balanced and (dissent := 1 - choice.weights @ agreement) > 0.15:
        found.append(
            f"The candidates disagree: each departs from their blend on about {dissent:.0%} of the target's rows."
        )
    chance = 1 / len(evidence.source_proportions)
    surest = max(each.probabilities.max(1).mean() for each in evidence.candidates if not each.self_trained)
    if evidence.held_out.skill > 0.3 and surest - chance < 0.6 * (evidence.held_out.confidence - chance):
        found.append(
            "Even when standardised, much of the target looks like no class of the source. The estimate may be far "
            "too high."
        )
    if scores.share_distance(choice.proportions, evidence.source_proportions) > 0.25:
        found.append(
            "The target's class proportions seem far from the source's. That may be real, or some classes may be "
            "mistaken for others."
        )
    if not evidence.balanced and accuracy < choice.proportions.max() + 0.02 < 1:
        found.append(
            "The estimated accuracy is little better than always guessing the commonest class. "
            "If the rare classes matter, use the balanced metric."
        )
    if len(probabilities) < 50:
        found.append(f"The target has only {len(probabilities)} rows, so every estimate here is rough.")
    return found
