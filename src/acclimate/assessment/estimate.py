"""A model's accuracy on the target, its range, and whether adapting helped, as a pure function of the evidence."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from acclimate import scores
from acclimate.selection.choice import Choice, choose
from acclimate.selection.constants import FITTED, Constants, weighed
from acclimate.selection.evidence import Evidence

Effect = Literal["helped", "unsure", "none"]
_DEVIATIONS_IN_REACH = 1.645


class Estimate(NamedTuple):
    accuracy: float
    reach: float
    """Half of the range's width."""

    @property
    def range(self) -> list[float]:
        return [max(0.0, self.accuracy - self.reach), min(1.0, self.accuracy + self.reach)]


@dataclass(frozen=True)
class Assessor:
    """Estimates the accuracy of any model's predictions on the target's sample."""

    evidence: Evidence
    choice: Choice
    blend: Estimate
    constants: Constants
    unknown: float = 0.0

    @staticmethod
    def of(
        evidence: Evidence, choice: Choice, ceiling: float = 1.0, constants: Constants = FITTED, unknown: float = 0.0
    ) -> "Assessor":
        """`ceiling` is what the source's own accuracy would be without the columns that the target has lost.

        `unknown` is the proportion of rows that fit no class.
        """
        if evidence.candidates[-1].fine_tuned:
            # Frozen features cannot judge the rows that fine-tuning changes, which may be gains or losses.
            frozen = Assessor.of(evidence.frozen, choose(evidence.frozen, constants), ceiling, constants, unknown)
            changed = float(np.mean(choice.consensus.argmax(1) != frozen.choice.consensus.argmax(1)))
            blend = frozen.blend._replace(reach=frozen.blend.reach + changed / 2)
            return Assessor(evidence, choice, blend, constants, unknown)
        sure = confidence(evidence, choice)
        unharmed = sure + weighed(corrections(evidence, choice, sure), constants.accuracy)
        if evidence.rehearsal and evidence.shift:
            unharmed += evidence.rehearsal.belief * float(np.median(evidence.rehearsal.misses))
        ceiling = min(ceiling, (1 - unknown) * evidence.held_out.accuracy) if unknown else ceiling
        accuracy = float(np.clip(min(unharmed, ceiling), 0, 1))
        reach = sampling_error(evidence, accuracy) + weighed(risks(evidence), constants.reach)
        return Assessor(
            evidence, choice, Estimate(accuracy, reach + max(0, unharmed - ceiling) / 2), constants, unknown
        )

    def estimate(self, probabilities: np.ndarray) -> Estimate:
        """From the blend's estimate, by where the two differ. Labelled rows are not used."""
        known = probabilities[:, : self.choice.consensus.shape[1]]  # labels may have named more classes
        gain = self.constants.gain * self.choice.expected_gain(known, self.choice.consensus, self.evidence.balanced)
        return Estimate(float(np.clip(self.blend.accuracy + gain, 0, 1)), self.blend.reach + abs(gain) / 3)

    def informed(self, probabilities: np.ndarray) -> Estimate:
        """`estimate`, updated by the labelled rows.

        The probabilities for those must come from models that never saw them.
        """
        prior, rows, labels = self.estimate(probabilities), self.evidence.labelled_rows, self.evidence.labels
        if not len(rows):
            return prior
        correct = probabilities[rows].argmax(1) == labels
        weights = 1 / np.bincount(labels)[labels] if self.evidence.balanced else np.ones(len(labels))
        n_rows, observed = weights.sum() ** 2 / np.square(weights).sum(), np.average(correct, weights=weights)
        # Rows picked for their doubt are harder than the rest, by as much as they were less sure.
        sure = self.choice.consensus.max(1)
        observed = np.clip(observed + (sure.mean() - sure[rows].mean()) * (not self.evidence.balanced), 0, 1)
        cautious = (observed * n_rows + 1) / (n_rows + 2)
        noise = cautious * (1 - cautious) / n_rows
        # Labels that contradict the prior show that it was less certain than it claimed.
        doubt = max((prior.reach / _DEVIATIONS_IN_REACH) ** 2, (observed - prior.accuracy) ** 2 - noise)
        belief = doubt / (doubt + noise)
        accuracy = prior.accuracy + belief * (observed - prior.accuracy)
        return Estimate(float(accuracy), float(_DEVIATIONS_IN_REACH * np.sqrt(belief * noise)))

    def effect(self, model: Estimate, baseline: Estimate, *, adapted: bool) -> Effect:
        if not adapted:
            return "none"
        return "helped" if model.accuracy - baseline.accuracy >= self.constants.helped_from else "unsure"


def confidence(evidence: Evidence, choice: Choice) -> float:
    """How likely the calibrated candidates find the blend's predictions, less their overconfidence on the source."""
    calibrated = [index for index, candidate in enumerate(evidence.candidates) if not candidate.self_trained]
    weights = softmax(choice.scores[calibrated]) if evidence.shift else np.eye(len(calibrated))[0]
    truth = np.tensordot(weights, [evidence.candidates[index].probabilities for index in calibrated], 1)
    overconfidence = 0 if evidence.balanced else evidence.held_out.confidence - evidence.held_out.accuracy
    return scores.expected_accuracy(choice.consensus, truth, evidence.balanced) - overconfidence


def corrections(evidence: Evidence, choice: Choice, confidence: float) -> dict[str, float]:
    """What that confidence misses. Self-training repairs what it doubts, if unlike self-trained candidates agree."""
    trained = [
        index for index, each in enumerate(evidence.candidates) if each.self_trained and not choice.faults[index]
    ]
    predicted, weight = choice.consensus.argmax(1), float(choice.weights[trained].sum())
    agreement = np.mean([evidence.candidates[index].probabilities.argmax(1) == predicted for index in trained] or 1)
    distance = choice.weights @ [candidate.distance for candidate in evidence.candidates] if evidence.shift else 1
    return {
        "repair": weight * (1 - confidence) * agreement**4,
        "dissent": weight * (1 - agreement),
        "distance": evidence.held_out.skill * (1 - 1 / max(distance, 1)),
    }


def risks(evidence: Evidence) -> dict[str, float]:
    """What makes an estimate miss, where there is a shift at all."""
    predicted = np.array([each.probabilities.argmax(1) for each in evidence.candidates if not each.self_trained])
    found = {
        "shifted": 1.0,
        # The fewer the classes, the more of any drift runs from one to another, and passes for label shift.
        "few classes": 1 / len(evidence.source_proportions),
        "flipped": evidence.held_out.skill * (predicted != predicted[0]).any(0).mean(),
    }
    return {name: float(value * bool(evidence.shift)) for name, value in found.items()}


def sampling_error(evidence: Evidence, accuracy: float) -> float:
    """From the finite target, and the finite source that calibrated the confidence."""
    rows = 1 / (1 / len(evidence.nearest) + 1 / (evidence.held_out.n_rows + 1))
    if evidence.balanced:  # a rare class counts as much as any, from few rows
        rows /= np.mean(1 / evidence.source_proportions) / len(evidence.source_proportions)
    cautious = (accuracy * rows + 1) / (rows + 2)
    return float(2 * np.sqrt(cautious * (1 - cautious) / rows))
