"""What every kind of data must provide."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from acclimate.encoders.scaling import Scaling
from acclimate.runtime.rows import Rows, Tensors


@dataclass(frozen=True)
class Encoder:
    """Turns one kind of input into tensors. Its fields are its whole state, and are saved as JSON.

    `inputs` prepares tensors, and `extractor` is the module that makes features of them. A frozen extractor runs once,
    before training. Any other is the backbone of the network that trains.
    """

    kind: ClassVar[str]
    """Its name in a saved model."""
    reads: ClassVar[str]
    """The `kind_of` its inputs."""

    @property
    def frozen(self) -> bool:
        raise NotImplementedError

    @property
    def keeps_inputs(self) -> bool:
        """Whether predictors get the `inputs` too, after a frozen extractor's features."""
        return False

    @property
    def tabular(self) -> bool:
        """Whether single features mean something alone, as trees need, which those of an embedding do not."""
        return False

    def column_names(self) -> list[str]:
        """The user's names for the last columns of what `embed` gives."""
        return []

    def comparable(self, embedded: np.ndarray) -> np.ndarray:
        """What `embed` gave, with NaN wherever a value was missing or unrecognised."""
        return embedded

    def describe(self) -> str:
        raise NotImplementedError

    def inputs(self, data: Any) -> Rows:
        raise NotImplementedError

    def extractor(self) -> nn.Module:
        """A new module, with pretrained weights where there are any."""
        raise NotImplementedError

    def embed(self, data: Any, device: torch.device) -> np.ndarray:
        """What the frozen extractor makes of the inputs, as a matrix."""
        raise NotImplementedError

    def name_directions(self, names: list[str], device: torch.device) -> np.ndarray | None:
        """Where each class's name lies among the first features that `embed` gives, if the backbone reads words."""
        return None

    def fit_scaling(self, embedded: np.ndarray, linear: bool = False) -> Scaling:
        """How to scale what `embed` gives, from a sample of the source's."""
        return Scaling.fit(embedded, linear=linear)

    def augment(self, inputs: Tensors) -> Tensors:
        """Random changes to a training batch that leave its labels true."""
        return inputs

    def views(self, inputs: Tensors) -> list[Tensors]:
        """The fixed versions of a batch whose predictions are averaged."""
        return [inputs]

    def example(self) -> dict[str, np.ndarray]:
        """A small made-up batch for the extractor, by input name."""
        raise NotImplementedError

    def outside_graph(self) -> dict[str, Any]:
        """What `inputs` does, for those who must redo it in front of an exported model."""
        raise NotImplementedError
