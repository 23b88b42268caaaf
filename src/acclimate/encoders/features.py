"""Feature vectors that the user already has."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from acclimate.encoders.base import Encoder
from acclimate.runtime.errors import InputError


@dataclass(frozen=True)
class Features(Encoder):
    kind: ClassVar[str] = "features"
    reads: ClassVar[str] = "features"
    width: int

    @property
    def frozen(self) -> bool:
        return True

    @property
    def tabular(self) -> bool:
        return True

    def column_names(self) -> list[str]:
        return [f"feature {index}" for index in range(self.width)]

    def describe(self) -> str:
        return f"{self.width} features"

    def extractor(self) -> nn.Module:
        return nn.Identity()

    def embed(self, data: np.ndarray, device: torch.device) -> np.ndarray:
        if data.shape[1] != self.width:
            raise InputError(
                f"X has {data.shape[1]} features, but acclimate is expecting {self.width} features as input."
            )
        return data

    def example(self) -> dict[str, np.ndarray]:
        return {"features": np.random.default_rng(0).normal(size=(3, self.width)).astype(np.float32)}

    def outside_graph(self) -> dict[str, Any]:
        return {"features": "float32 (batch, features), as given to fit. NaN means missing."}
