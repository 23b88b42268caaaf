"""What the classes' names say, through a backbone that reads words. It owes nothing to the source's rows."""

import re
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from acclimate.encoders.preparation import Preparation
from acclimate.encoders.scaling import Scaler
from acclimate.learners.base import Predictor


class ByName(Predictor):
    """Logits from the cosine between a row's own features, before scaling, and each name's."""

    kind = "by-name"
    arguments = ("directions",)
    directions: Tensor

    def __init__(self, directions: np.ndarray | Tensor, scaler: Any) -> None:
        super().__init__()
        self.scaler: Scaler = scaler
        self.keep(directions=directions)

    def forward(self, vectors: Tensor) -> Tensor:
        features = self.scaler.unscaled(vectors[:, : self.directions.shape[1]])
        return 100 * torch.nn.functional.normalize(features, dim=1) @ self.directions.T

    @classmethod
    def restored(cls, saved: dict[str, Any], context: Any) -> Self:
        return cls(saved["directions"], Scaler(context.preparation.scaling))


def by_name(names: list[str], preparation: Preparation, device: torch.device) -> ByName | None:
    """None for codes such as c1, and for a backbone that reads no words."""
    words = [" ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split()) for name in names]
    are_codes = len({re.sub(r"[\W\d]", "", name) for name in words}) < len(words) / 2 + 1
    if are_codes or preparation.scaling is None or not all(re.search(r"[^\W\d]{2}", name) for name in words):
        return None
    directions = preparation.encoder.name_directions(words, device)
    return (
        None
        if directions is None
        else ByName(directions / np.linalg.norm(directions, axis=1).mean(), Scaler(preparation.scaling))
    )
