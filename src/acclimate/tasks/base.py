"""What every kind of outcome must provide."""

from typing import Any, Protocol

import numpy as np
from torch import Tensor


class Task(Protocol):
    @property
    def n_outputs(self) -> int:
        """How many numbers a predictor gives for a row."""

    def loss(self, outputs: Tensor, labels: Tensor, label_smoothing: float) -> Tensor:
        """What a network descends on labelled rows."""

    def finish(self, outputs: Tensor) -> Tensor:
        """A predictor's outputs as users get them."""

    def predictions(self, finished: np.ndarray) -> np.ndarray:
        """One answer a row, of the labels' own type."""

    def saved(self) -> dict[str, Any]:
        """Its state, for JSON."""
