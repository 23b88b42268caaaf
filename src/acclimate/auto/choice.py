"""Choosing among candidates without target labels, as a pure function of their outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acclimate import scores

COLLAPSED, DIVERGED = "collapsed", "diverged"
_COLLAPSE_SHARE = 0.98
_LEAST_ROWS = 20
_LEAST_IMPROVEMENT = 0.0075


@dataclass(frozen=True)
class Choice:
    chosen: list[int]
    """Positions in the pool, best first. The model is their average. [0] is source-only."""
    reason: str
    neighbour_agreement: list[float]
    pool_agreement: list[float]
    share_agreement: list[float]
    score: list[float]
    faults: list[str | None]


def collapsed(probabilities: np.ndarray) -> bool:
    """Whether nearly every row gets the same class."""
    return len(probabilities) >= _LEAST_ROWS and scores.predicted_shares(probabilities).max() >= _COLLAPSE_SHARE


def choose(
    pool: Sequence[np.ndarray],
    nearest: np.ndarray,
    source_shares: np.ndarray | None = None,
    target_shares: np.ndarray | None = None,
    diverged: Sequence[bool] | None = None,
    known: tuple[np.ndarray, np.ndarray] | None = None,
) -> Choice:
    """Average the better half of the sound candidates, if that is clearly more consistent than source-only.

    Args:
        pool: each candidate's probabilities on the same target rows, source-only's first.
        nearest: `scores.neighbours` of those rows, in a space that no candidate has adapted.
        source_shares: each class's share of the source.
        target_shares: an estimate of its share of the target. Without one, the pool's mean gives it.
        diverged: whether each candidate's training stopped early.
        known: where a few target rows have labels, the pool's rows that are nearest to each, and those labels.
    """
    faults = [
        DIVERGED if diverged and diverged[index] else COLLAPSED if collapsed(probabilities) else None
        for index, probabilities in enumerate(pool)
    ]
    sound = [index for index in range(1, len(pool)) if not faults[index]]
    voters = [pool[index] for index in sound or [0]]
    expected = scores.predicted_shares(np.mean(voters, axis=0)) if target_shares is None else target_shares

    def evidence(probabilities: np.ndarray) -> list[float]:
        labelled = 0.0 if known is None else float((probabilities.argmax(1)[known[0]] == known[1][:, None]).mean())
        return [
            scores.neighbour_agreement(probabilities, nearest),
            scores.pool_agreement(probabilities, voters),
            # Neighbours agree most when classes are lumped together, which this holds in check.
            1 - scores.share_distance(scores.predicted_shares(probabilities), expected),
            labelled,
        ]

    table = np.array([evidence(probabilities) for probabilities in pool])
    score = np.average(table, axis=1, weights=[1, 1, 1, 0 if known is None else 3])
    chosen = sorted(sound, key=lambda index: -score[index])[: max(2, -(-len(sound) // 2))]
    adapted = np.mean([pool[index] for index in chosen or [0]], axis=0)
    among_neighbours, overruled, _, on_labels = evidence(adapted) - table[0]
    # Under drift, source-only lumps classes together, which looks consistent. Two signs of that count against it: the
    # pool overrules it on many rows, or undoes a skew in its class shares.
    before, after = (scores.predicted_shares(probabilities) for probabilities in (pool[0], adapted))
    usual = before if source_shares is None else source_shares
    unskewed = scores.share_distance(before, usual) - scores.share_distance(after, usual)
    improvement = among_neighbours + on_labels + 0.5 * max(0, overruled - 0.15, unskewed - 0.05)
    if len(nearest) < _LEAST_ROWS:
        chosen, reason = [0], f"the target has fewer than {_LEAST_ROWS} rows, too few to judge an adaptation by"
    elif not sound:
        chosen, reason = [0], "every adapted candidate collapsed or diverged"
    elif not faults[0] and improvement < _LEAST_IMPROVEMENT:
        chosen, reason = [0], "adapting made the predictions hardly more consistent"
    else:
        reason = "they best give similar target rows the same class, and agree with the rest"
    return Choice(
        chosen, reason, table[:, 0].tolist(), table[:, 1].tolist(), table[:, 2].tolist(), score.tolist(), faults
    )
