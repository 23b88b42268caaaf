"""What every kind of outcome must provide."""

from typing import Any, ClassVar, Protocol

import numpy as np
from torch import Tensor


class Task(Protocol):
    kind: ClassVar[str]
    output_name: ClassVar[str]
    """What an exported graph calls its result."""

    @property
    def n_outputs(self) -> int:
        """How many logits a network gives for a row."""

    @property
    def balanced(self) -> bool: ...

    def answers(self, labels: np.ndarray) -> np.ndarray:
        """Labels as a network learns them: class indices, or places between bins."""

    def loss(self, outputs: Tensor, answers: Tensor, label_smoothing: float) -> Tensor:
        """What a network descends on labelled rows."""

    def finish(self, outputs: Tensor) -> Tensor:
        """A predictor's outputs as users get them."""

    def predictions(self, finished: np.ndarray) -> np.ndarray:
        """One answer a row, of the labels' own type."""

    def columns(self, finished: np.ndarray, in_full: bool) -> dict[str, np.ndarray]:
        """What a file of predictions holds."""

    def saved(self) -> dict[str, Any]:
        """Its state, for JSON."""
