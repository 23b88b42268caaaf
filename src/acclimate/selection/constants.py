"""The fitted constants of the choice and the estimate. `benchmarks/constants.py` writes them."""

import json
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Constants:
    choice: dict[str, float]
    """The weight of each of `choice.merits` in a candidate's score."""
    gain: float
    """True gain for each point of the gain that the blend expects of itself."""
    helped_from: float
    """The estimated gain from which nine claims in ten were true."""
    accuracy: dict[str, float]
    """The weight of each of `estimate.corrections`."""
    reach: dict[str, float]
    """The weight of each of `estimate.risks` in half of the range's width."""
    offset_from: float
    """In a regression, the Mahalanobis distance between the domains' means that is as likely an offset as not."""
    error_ratios: list[float]
    """A shifted regression's true error over its `unexplained_error`: the range's ends, around the median."""
    interval_ratio: float
    """The same ratio, at which 90% intervals hold 90% of the rows."""


FITTED = Constants(**json.loads(files("acclimate.selection").joinpath("constants.json").read_bytes()))


def weighed(values: dict[str, float], weights: dict[str, float]) -> float:
    return float(sum(value * weights[name] for name, value in values.items()))
