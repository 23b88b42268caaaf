"""How far to trust a model on the target: its likely accuracy, the size of the shift, and what looks wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from acclimate import scores


def judge(unadapted: np.ndarray, pool: Sequence[np.ndarray], nearest: np.ndarray, source_accuracy: float) -> np.ndarray:
    """Each target row's likely true class, as the mean of three opinions.

    The calibrated `unadapted` classifier underrates what adapting repairs. Its vote among neighbours and the pool's
    mean overrate themselves. Those two would be sure even of noise, so they count for less where the source is hard.
    """
    chance = 1 / unadapted.shape[1]
    vote = np.zeros_like(unadapted)
    vote[np.arange(len(vote)), scores.smooth(unadapted, nearest).argmax(1)] = 1
    belief = min(1.2 * scores.skill(source_accuracy, unadapted.shape[1]), 1)
    # Methods that do not sharpen their predictions are left as unsure as label smoothing made them.
    mean = np.mean(pool, axis=0)
    mean = scores.with_temperature(mean, min(1, scores.temperature_for(mean, float(unadapted.max(1).mean()))))
    return (unadapted + belief * (vote + mean) + 2 * (1 - belief) * chance) / 3


def accuracy_range(estimate: float, source_only: np.ndarray, judge: np.ndarray) -> list[float]:
    """Wider for a lower estimate, for few rows, and for a shift so large that the judge often overrules source-only."""
    doubt, overruled = 1 - estimate, 1 - scores.pool_agreement(source_only, [judge])
    reach = 0.04 + 0.33 * doubt + 0.4 * overruled + (estimate * doubt / len(judge)) ** 0.5
    return [max(0.0, estimate - reach), min(1.0, estimate + reach)]


def describe_shift(separability: float, share_distance: float) -> dict[str, Any]:
    size = "small" if separability < 0.65 else "moderate" if separability < 0.9 else "large"
    return {
        "size": size,
        "separability": separability,
        "class_share_distance": share_distance,
        "description": f"The shift is {size}: a row's domain can be told {separability:.0%} of the time (50% is "
        f"chance), and the class shares differ by about {share_distance:.0%}.",
    }


def unfamiliar(unadapted: np.ndarray, source_accuracy: float) -> bool:
    """Whether the calibrated source classifier is far less sure of the aligned target than of the source."""
    n_classes = unadapted.shape[1]
    return scores.skill(float(unadapted.max(1).mean()), n_classes) < 0.6 * scores.skill(source_accuracy, n_classes)


def saturated(losses: dict[str, list[float]]) -> bool:
    """Whether a domain discriminator ended all but certain, which leaves the features no gradient."""
    return "domain" in losses and losses["domain"][-1] < 0.1


def disagreement(pool: Sequence[np.ndarray]) -> float:
    """How often, on average, a candidate departs from the pool's mean."""
    return 1 - float(np.mean([scores.pool_agreement(probabilities, pool) for probabilities in pool]))
