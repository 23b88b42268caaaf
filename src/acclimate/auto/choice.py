"""`auto`'s choice among models of your own, of which only the probabilities on the target are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acclimate.profiles.source import HeldOutScores
from acclimate.selection import choice
from acclimate.selection.constants import FITTED, Constants
from acclimate.selection.evidence import Candidate, Evidence

_CLEAR_CLASSES = HeldOutScores(0, 1.0, 1.0, 1.0, skill=1.0, disagreement=0.0, clustering_gain=0.0, neighbours_help=True)


def _constants() -> Constants:
    """With no source models to consult, only the proportions speak against lumping classes, so they weigh more."""
    return replace(FITTED, choice=FITTED.choice | {"changed proportions": -FITTED.choice["neighbour agreement"]})


def choose(pool: Sequence[np.ndarray], nearest: np.ndarray, source_shares: np.ndarray | None = None) -> choice.Choice:
    """Its `chosen` are the models that outscore source-only, best first, or else [0]. It takes classes to be clusters.

    >>> choose([plain, adapted, other], scores.neighbours(target_features)).chosen

    Args:
        pool: each model's probabilities on the same target rows, source-only's first.
        nearest: `scores.neighbours` of those rows, in a space that no model has adapted.
        source_shares: the source's class proportions. By default, those that the pool gives the target.
    """
    candidates = [Candidate(str(index), np.asarray(each), self_trained=index > 0) for index, each in enumerate(pool)]
    proportions = np.mean(pool, axis=(0, 1)) if source_shares is None else np.asarray(source_shares)
    made = choice.choose(Evidence(candidates, nearest, proportions, _CLEAR_CLASSES, shift=1.0), _constants())
    return replace(made, chosen=[index for index in made.chosen if made.scores[index] > made.scores[0]] or [0])
