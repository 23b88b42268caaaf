"""Weighing the candidates without target labels, as a pure function of the evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

from acclimate import scores
from acclimate.profiles.source import LABEL_SHIFT, SAME_PROPORTIONS
from acclimate.selection.constants import FITTED, Constants, weighed
from acclimate.selection.evidence import Evidence

COLLAPSED, DIVERGED, CONTRADICTED = "collapsed", "diverged", "contradicted"
LEAST_ROWS = 20
_LEAST_WEIGHT = 0.05  # a lighter candidate is not worth its time in `predict`
_FINE_TUNED_VOTE = 0.4  # under half, so that it decides only the rows that the frozen candidates are unsure of
_LEAST_GAIN = 0.005
_SKILL_FOR_NETWORKS, _DISSENT_FOR_NETWORKS, _OVERRULED_FOR_NETWORKS = 0.6, 0.08, 0.25
_GAIN_FOR_A_POINT_OF_SCORE = 0.02


@dataclass(frozen=True)
class Choice:
    chosen: list[int]
    """Positions in the pool, heaviest first. The model is their blend, and [0] is source-only."""
    reason: str
    scores: np.ndarray
    weights: np.ndarray
    """Of all candidates in the consensus, which also judges a model that is not their blend."""
    faults: list[str | None]
    offsets: np.ndarray
    temperatures: np.ndarray
    """With the offsets, what puts each candidate's logits on one footing."""
    consensus: np.ndarray
    """The blend's probabilities."""
    truth: np.ndarray
    """What the blend takes each row's class to be. It differs from `consensus` only under the balanced metric."""
    proportions: np.ndarray
    """The target's estimated class proportions."""

    def expected_gain(self, model: np.ndarray, baseline: np.ndarray, balanced: bool) -> float:
        """In the blend's own eyes."""
        return scores.expected_accuracy(model, self.truth, balanced) - scores.expected_accuracy(
            baseline, self.truth, balanced
        )


def choose(evidence: Evidence, constants: Constants = FITTED) -> Choice:
    """Blend the candidates by the softmax of their scores, unless that promises no gain on source-only."""
    return weigh(evidence, merits(evidence), levelled(evidence), constants)


def weigh(
    evidence: Evidence, merited: list[dict[str, float]], level: tuple[np.ndarray, ...], constants: Constants
) -> Choice:
    """The part of `choose` that depends on the constants."""
    offsets, temperatures, outputs = level
    faults = [fault(evidence, index) for index in range(len(outputs))]
    score = np.array([weighed(row, constants.choice) for row in merited])
    # The candidates have not seen the labelled rows. Halved, since a few rows of one target are far from independent.
    known = evidence.labels < outputs.shape[2]
    on_labels = np.log(outputs[:, evidence.labelled_rows[known], evidence.labels[known]] + 0.02).sum(1) / 2
    score += on_labels
    if rehearsal := evidence.rehearsal:  # networks were not rehearsed, and share the fate of the self-trained
        trained = np.mean(
            [
                rehearsal.gains[each.name]
                for each in evidence.candidates
                if each.self_trained and each.name in rehearsal.gains
            ]
        )
        gains = np.array([rehearsal.gains.get(each.name, trained) for each in evidence.candidates])
        score += rehearsal.belief * gains / _GAIN_FOR_A_POINT_OF_SCORE
    weights = _votes(evidence, score, on_labels)
    weights = np.where(weights >= min(_LEAST_WEIGHT, weights.max()), weights, 0)
    weights = (weights / weights.sum()).astype(np.float32)

    consensus = np.tensordot(weights, outputs, 1)
    natural = np.tensordot(weights, [candidate.probabilities for candidate in evidence.candidates], 1)
    truth = natural if evidence.balanced else consensus
    blended, plain = (scores.expected_accuracy(each, truth, evidence.balanced) for each in (consensus, outputs[0]))
    gain = blended - plain
    reason = hindrance(len(evidence.nearest), evidence.shift) or (
        "no candidate promised a gain" if constants.gain * gain < _LEAST_GAIN else ""
    )
    chosen = [0] if reason else [int(index) for index in np.argsort(-weights, kind="stable") if weights[index]]
    weights[0] = max(weights[0], 1e-12)  # so that source-only can stand alone
    return Choice(chosen, reason, score, weights, faults, offsets, temperatures, consensus, truth, natural.mean(0))


def _votes(evidence: Evidence, score: np.ndarray, on_labels: np.ndarray) -> np.ndarray:
    """Frozen features cannot judge a model that has moved them, so only labelled rows change a fine-tuned vote."""
    voting, tuned = eligible(evidence), np.array([candidate.fine_tuned for candidate in evidence.candidates])
    weights = softmax(np.where(voting & ~tuned, score, -np.inf))
    votes = (voting & tuned) * expit(logit(_FINE_TUNED_VOTE) + on_labels - weights @ on_labels)
    return np.asarray((1 - votes.sum()) * weights + votes)


def hindrance(n_rows: int, shift: float) -> str:
    """Why nothing should be adapted, if there is a reason."""
    if n_rows < LEAST_ROWS:
        return f"the target has fewer than {LEAST_ROWS} rows, too few to judge an adaptation by"
    return "" if shift else "the target does not differ from the source beyond chance"


def eligible(evidence: Evidence) -> np.ndarray:
    is_open = not hindrance(len(evidence.nearest), evidence.shift)
    return np.array(
        [index == 0 or (is_open and not fault(evidence, index)) for index in range(len(evidence.candidates))]
    )


def training_proportions(evidence: Evidence) -> np.ndarray:
    """At which a network draws the source's classes.

    A small change is as likely drift, and every class must stay in.
    """
    usual, estimated = evidence.source_proportions, choose(evidence).proportions
    return np.asarray(usual + min(0.9, (scores.share_distance(usual, estimated) / 0.3) ** 2) * (estimated - usual))


def networks_may_help(evidence: Evidence, *, tabular: bool) -> bool:
    """On fixed features they only move boundaries between clusters, so there must be clusters, and rows in dispute.

    Beside trees they add little, so on a table the chosen candidates must be at odds, or must overrule source-only so
    often that the estimate needs a second opinion.
    """
    if tabular:
        choice = choose(evidence)
        agreement = [scores.pool_agreement(each.probabilities, [choice.consensus]) for each in evidence.candidates]
        if 1 - choice.weights @ agreement < _DISSENT_FOR_NETWORKS and 1 - agreement[0] < _OVERRULED_FOR_NETWORKS:
            return False
    predicted = np.array([candidate.probabilities.argmax(1) for candidate in evidence.candidates])
    return evidence.held_out.skill >= _SKILL_FOR_NETWORKS and (predicted != predicted[0]).any(0).mean() > 0.02


def merits(evidence: Evidence) -> list[dict[str, float]]:
    """What speaks for or against each candidate."""
    held_out, pool = evidence.held_out, [candidate.probabilities for candidate in evidence.candidates]
    consensus, rows = np.mean(pool, axis=0).argmax(1), []
    for index, candidate in enumerate(evidence.candidates):
        probabilities, self_trained = candidate.probabilities, float(candidate.self_trained)
        agreement = scores.neighbour_agreement(probabilities, evidence.nearest)
        by_chance = np.square(scores.predicted_shares(probabilities)).sum()
        rows.append(
            {
                "distance": np.log(candidate.distance),
                "disagreement": np.log(candidate.disagreement + 0.02),
                # Neighbours share a class only as far as the source's skill shows classes to be clusters.
                "neighbour agreement": held_out.skill * agreement,
                "neighbour kappa": held_out.skill * (agreement - by_chance) / (1.01 - by_chance),
                "pool agreement": np.mean(probabilities.argmax(1) == consensus),
                "changed proportions": scores.share_distance(probabilities.mean(0), evidence.source_proportions),
                "source-only": float(index == 0),
                "same proportions": float(candidate.assumes == SAME_PROPORTIONS),
                "label shift fits": (candidate.assumes == LABEL_SHIFT) * evidence.label_shift_fit,
                "self-trained": self_trained,
                "self-trained skill": self_trained * (held_out.skill - 0.7),
                "self-trained clustering": self_trained * np.clip(held_out.clustering_gain, -0.15, 0.05),
            }
        )
    return rows


def levelled(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each candidate's offsets, temperature and resulting probabilities. Equally sure, none can shout the rest down."""
    usual, offsets, temperatures, outputs = evidence.source_proportions, [], [], []
    for index, candidate in enumerate(evidence.candidates):
        offset = decision_offset(
            usual if index == 0 else np.maximum(candidate.probabilities.mean(0), usual / 5), evidence.balanced
        )
        probabilities = scores.reweighted(candidate.probabilities, np.exp(offset))
        sample = probabilities[:: max(1, len(probabilities) // 600)]
        offsets.append(offset)
        temperatures.append(scores.temperature_for(sample, min(evidence.held_out.confidence, 0.9)))
        outputs.append(scores.with_temperature(probabilities, temperatures[-1]))
    return np.array(offsets), np.array(temperatures), np.array(outputs)


def decision_offset(proportions: np.ndarray, balanced: bool) -> np.ndarray:
    """What to add to logits. Balanced accuracy is highest when all classes are taken to be equally common."""
    return -np.log(proportions) * balanced


def fault(evidence: Evidence, index: int) -> str | None:
    candidate = evidence.candidates[index]
    if candidate.diverged:
        return DIVERGED
    # Where a change of proportions explains the shift, a view that moves the target away from the classes is wrong.
    distances = [each.distance for each in evidence.candidates]
    if evidence.label_shift_fit >= 0.25 and candidate.distance > max(1.05 * distances[0], 1.3 * min(distances)):
        return CONTRADICTED
    return COLLAPSED if candidate.self_trained and collapsed(candidate.probabilities, evidence) else None


def collapsed(probabilities: np.ndarray, evidence: Evidence) -> bool:
    """Whether nearly every row gets one class, where the source gives reason to expect many more in the others."""
    shares, skill = scores.predicted_shares(probabilities), evidence.held_out.skill
    expected = (1 - evidence.source_proportions[shares.argmax()]) * skill
    return len(probabilities) >= LEAST_ROWS and skill >= 0.3 and expected > 0.1 and shares.max() >= 0.98
