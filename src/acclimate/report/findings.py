"""What the report draws. All of it comes from samples, whatever the data's size."""

from dataclasses import dataclass, field

import numpy as np

from acclimate.training.loop import History


@dataclass(frozen=True)
class FeatureSample:
    """Source rows with their true classes, above target rows with their predicted ones."""

    features: np.ndarray
    classes: np.ndarray
    n_source: int


@dataclass(frozen=True)
class Findings:
    rows: np.ndarray
    """The target's sample, as row numbers of its input."""
    names: list[str]
    """Of the classes, or of a regression's bins."""
    predicted: np.ndarray
    unadapted: np.ndarray
    """The classes that source-only gives those rows."""
    confidence: np.ndarray | None
    novelty: np.ndarray | None
    """Where a group of rows fits no class."""
    before: FeatureSample
    after: FeatureSample | None
    histories: dict[str, History] = field(default_factory=dict)
    trust: np.ndarray | None = None
    """ALDA's mean ξ for each pseudo-label, where ALDA is in the model."""
