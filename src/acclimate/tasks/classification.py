"""Classes as the outcome: predictors give logits, and users get probabilities."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from acclimate.runtime.errors import InputError

METRICS = ("accuracy", "balanced")


@dataclass(frozen=True)
class Classification:
    kind: ClassVar[str] = "classification"
    output_name: ClassVar[str] = "probabilities"
    classes: np.ndarray
    metric: str = "accuracy"

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise InputError(f"The metric must be {' or '.join(METRICS)}, not {self.metric!r}.")

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def balanced(self) -> bool:
        return self.metric == "balanced"

    def answers(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def loss(self, outputs: Tensor, answers: Tensor, label_smoothing: float) -> Tensor:
        return cross_entropy(outputs, answers, label_smoothing=label_smoothing)

    def finish(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def predictions(self, finished: np.ndarray) -> np.ndarray:
        return self.classes[finished.argmax(1)]

    def columns(self, finished: np.ndarray, in_full: bool) -> dict[str, np.ndarray]:
        rounded = finished.round(6)
        each = {f"proba_{name}": column for name, column in zip(self.classes, rounded.T, strict=True) if in_full}
        return {"prediction": self.predictions(finished), "confidence": rounded.max(1), **each}

    def saved(self) -> dict[str, Any]:
        return {"classes": self.classes.tolist(), "class_type": self.classes.dtype.str, "metric": self.metric}

    @staticmethod
    def restored(classes: list[Any], class_type: str, metric: str) -> "Classification":
        return Classification(np.array(classes, class_type), metric)
