"""Arrays exactly as they are given, for a trained classifier of the user's own."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import nn

from acclimate.encoders.base import Encoder
from acclimate.readers.data import MediaFiles, Table
from acclimate.runtime.errors import InputError
from acclimate.runtime.rows import Rows


@dataclass(frozen=True)
class AsGiven(Encoder):
    kind: ClassVar[str] = "as-given"
    reads: ClassVar[str] = "any"
    shape: list[int]

    @property
    def frozen(self) -> bool:
        return False

    def describe(self) -> str:
        return f"tensors of shape {tuple(self.shape)}, through your classifier"

    def inputs(self, data: Any) -> Rows:
        if shape_of(data) != self.shape:
            raise InputError(f"These inputs have the shape {shape_of(data)}, but the source's have {self.shape}.")
        return Rows.of_array(data)

    def extractor(self) -> nn.Module:
        return nn.Identity()

    def example(self) -> dict[str, np.ndarray]:
        return {"inputs": np.random.default_rng(0).normal(size=(3, *self.shape)).astype(np.float32)}

    def outside_graph(self) -> dict[str, Any]:
        return {"inputs": "float32, as given to fit."}


def shape_of(data: Any) -> list[int]:
    if isinstance(data, Table | MediaFiles) or data.dtype == np.uint8:
        raise InputError(
            "A classifier of your own needs its inputs as it takes them: float tensors, or a Dataset of them."
        )
    return [*data.shape[1:]]


def last_layer(classifier: nn.Module) -> tuple[str, nn.Linear]:
    layers = [(name, layer) for name, layer in classifier.named_modules() if isinstance(layer, nn.Linear) and name]
    if not layers:
        raise InputError("A classifier of your own must hold layers, of which the last is an nn.Linear.")
    return layers[-1]


def with_last_layer(classifier: nn.Module, layer: nn.Module, name: str | None = None) -> nn.Module:
    changed = copy.deepcopy(classifier)
    changed.set_submodule(name or last_layer(classifier)[0], layer)
    return changed
