"""An amount as the outcome. Predictors give it standardised, and networks learn it as soft bins."""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from acclimate.runtime.errors import InputError

LEVELS = np.linspace(0, 0.99, 100)
_BINS = 12


@dataclass(frozen=True)
class Regression:
    """An amount between two knots belongs to both of their bins, by its nearness to each.

    A network's softmax over the bins then has the amount as its mean, and gives ALDA and CDAN their classes.
    """

    kind: ClassVar[str] = "regression"
    output_name: ClassVar[str] = "prediction"
    centre: float
    scale: float
    knots: list[float]
    errors: list[float] = field(default_factory=list)
    """The absolute error that is expected to cover each of `LEVELS` of the target, once a fit has estimated it."""

    @staticmethod
    def of(amounts: np.ndarray) -> "Regression":
        if not np.ptp(amounts):
            raise InputError(
                f"The outcome is {amounts[0]:g} in every row (n_samples={len(amounts)}). Nothing can be learnt."
            )
        centre, scale = float(amounts.mean()), float(amounts.std())
        knots = np.unique(np.quantile(amounts, np.linspace(0, 1, _BINS), method="nearest"))
        return Regression(centre, scale, ((knots - centre) / scale).tolist())

    @property
    def n_outputs(self) -> int:
        return len(self.knots)

    @property
    def balanced(self) -> bool:
        return False

    def standardised(self, amounts: np.ndarray) -> np.ndarray:
        return (amounts - self.centre) / self.scale

    def answers(self, labels: np.ndarray) -> np.ndarray:
        return np.interp(self.standardised(labels), self.knots, np.arange(self.n_outputs)).astype(np.float32)

    def from_answers(self, answers: np.ndarray) -> np.ndarray:
        """The standardised amounts."""
        return np.asarray(np.interp(answers, np.arange(self.n_outputs), self.knots))

    def loss(self, outputs: Tensor, answers: Tensor, label_smoothing: float) -> Tensor:
        """Without smoothing, which would pull every prediction to the middle."""
        bins = outputs.new_ones(self.n_outputs).cumsum(0) - 1
        return cross_entropy(outputs, (1 - (answers[:, None] - bins).abs()).clamp(min=0))

    def finish(self, outputs: Tensor) -> Tensor:
        return outputs * self.scale + self.centre

    def predictions(self, finished: np.ndarray) -> np.ndarray:
        return finished[:, 0]

    def interval(self, finished: np.ndarray, level: float) -> np.ndarray:
        if not 0 < level <= LEVELS[-1]:
            raise InputError(f"The level must be above 0 and at most {LEVELS[-1]}, not {level!r}.")
        return np.asarray(finished + np.interp(level, LEVELS, self.errors) * np.array([-1, 1]))

    def columns(self, finished: np.ndarray, in_full: bool) -> dict[str, np.ndarray]:
        values = np.hstack([finished, self.interval(finished, 0.9)]).round(5 - int(np.floor(np.log10(self.scale))))
        return dict(zip(("prediction", "low", "high"), values.T, strict=True))

    def saved(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def restored(**saved: Any) -> "Regression":
        return Regression(**saved)
