"""What every predictor obeys, and the weighted mean of several."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

_ROWS_AT_ONCE = 2048


class Predictor(nn.Module):
    """A module from a batch to its outputs, which are logits for classes. Being a module, it exports itself to ONNX.

    It saves itself as the arguments of its constructor, which are tensors, JSON values and other predictors.
    """

    kinds: ClassVar[dict[str, type["Predictor"]]] = {}
    kind: ClassVar[str]
    """Its name in a saved model."""
    arguments: ClassVar[tuple[str, ...]]
    """The attributes that its constructor takes."""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):  # exporting makes stand-in subclasses, which must not take a kind's place
            Predictor.kinds[cls.kind] = cls

    def saved(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.arguments}

    @classmethod
    def restored(cls, saved: dict[str, Any], context: Any) -> Self:
        """`context` is what a network needs to rebuild its backbone."""
        return cls(**saved)

    @classmethod
    def averaged(cls, folds: Sequence[Any]) -> "Predictor":
        """One predictor for those of all folds."""
        return folds[0] if len(set(folds)) == 1 else Blend(folds)

    def features(self, *inputs: Tensor) -> Tensor:
        """What it decides from."""
        return inputs[0]

    @torch.no_grad()
    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """Its outputs for feature vectors."""
        # A new predictor may wrap one that is on a card already.
        device = next((each.device for each in chain(self.parameters(), self.buffers()) if not each.is_cpu), None)
        if device:
            self.to(device)
        batches = torch.from_numpy(np.ascontiguousarray(vectors, np.float32)).split(_ROWS_AT_ONCE)
        return torch.cat([self(batch.to(device or "cpu")).cpu() for batch in batches]).numpy()

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        return torch.from_numpy(self.logits(vectors)).softmax(1).numpy()

    def keep(self, **arrays: np.ndarray | Tensor) -> None:
        """Hold arrays as buffers, with real numbers in float32."""
        for name, array in arrays.items():
            tensor = torch.as_tensor(array)
            self.register_buffer(name, (tensor.float() if tensor.is_floating_point() else tensor).contiguous())


class Blend(Predictor):
    """The logarithm of the weighted mean of its members' probabilities. The first member counts most."""

    kind = "blend"
    arguments = ("members", "weights")
    weights: Tensor

    def __init__(self, members: Sequence[Predictor], weights: np.ndarray | Tensor | None = None) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.keep(weights=np.full(len(members), 1 / len(members)) if weights is None else weights)

    def forward(self, *inputs: Tensor) -> Tensor:
        logs = torch.stack([member(*inputs).log_softmax(1) for member in self.members])
        return logs[0] if len(self.members) == 1 else (logs + self.weights.log()[:, None, None]).logsumexp(0)

    def features(self, *inputs: Tensor) -> Tensor:
        return self.members[0].features(*inputs)


class Calibrated(Predictor):
    """Another predictor's logits, plus an offset for each class, over a temperature."""

    kind = "calibrated"
    arguments = ("base", "temperature", "offset")
    offset: Tensor

    def __init__(self, base: Predictor, temperature: float = 1.0, offset: np.ndarray | Tensor | None = None) -> None:
        super().__init__()
        self.base, self.temperature = base, float(temperature)
        self.keep(offset=np.zeros(1) if offset is None else offset)

    def forward(self, *inputs: Tensor) -> Tensor:
        return (self.base(*inputs) + self.offset) / self.temperature

    def features(self, *inputs: Tensor) -> Tensor:
        return self.base.features(*inputs)


class FirstClasses(Predictor):
    """Another predictor's logits for its first `count` classes."""

    kind = "first-classes"
    arguments = ("base", "count")

    def __init__(self, base: Predictor, count: int) -> None:
        super().__init__()
        self.base, self.count = base, count

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.base(*inputs)[:, : self.count]

    def features(self, *inputs: Tensor) -> Tensor:
        return self.base.features(*inputs)
