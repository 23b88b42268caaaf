"""Low confidence for a row that lies far outside all that a model has seen."""

import numpy as np
import torch
from torch import Tensor

from acclimate.learners.base import Predictor

_MOST_DOUBT = 0.95  # below 1, so that no prediction changes


class Cautious(Predictor):
    """Another predictor's probabilities, mixed with even ones as a row leaves the range of each seen feature."""

    kind = "cautious"
    arguments = ("base", "network", "low", "high")
    low: Tensor
    high: Tensor

    def __init__(
        self, base: Predictor, network: Predictor | None, low: np.ndarray | Tensor, high: np.ndarray | Tensor
    ) -> None:
        super().__init__()
        self.base, self.network = base, network
        self.keep(low=low, high=high)

    @staticmethod
    def around(base: Predictor, network: Predictor | None, vectors: np.ndarray) -> "Cautious":
        """The range is widened and rounded, so that it is no row's value. Few rows show less of it."""
        low, high = vectors.min(0), vectors.max(0)
        margin = (high - low) * (0.02 + 10 / len(vectors)) + 0.05
        return Cautious(base, network, np.floor(10 * (low - margin)) / 10, np.ceil(10 * (high + margin)) / 10)

    def forward(self, *inputs: Tensor) -> Tensor:
        logs = self.base(*inputs).log_softmax(1)
        vectors = inputs[0] if self.network is None else self.network.features(*inputs)
        beyond = torch.maximum(self.low - vectors, vectors - self.high).clamp(min=0).square().sum(1, keepdim=True)
        doubt = _MOST_DOUBT * beyond / (beyond + 0.1)
        return torch.where(doubt > 0, ((1 - doubt) * logs.exp() + doubt / logs.shape[1]).log(), logs)

    def features(self, *inputs: Tensor) -> Tensor:
        return self.base.features(*inputs)
