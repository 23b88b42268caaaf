"""The trainable network: backbone → neck → head."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from acclimate.runtime.rows import Tensors

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm


@dataclass(frozen=True)
class Neck:
    """A linear layer, and what follows it. Methods see its output, so they have something to move."""

    width: int = 256
    """At 0 there is no neck, and methods see the backbone's output."""
    batch_norm: bool = False
    relu: bool = True
    dropout: float = 0.0


class Network(nn.Module):
    def __init__(self, backbone: nn.Module, n_inputs: int, neck: Neck, n_outputs: int) -> None:
        super().__init__()
        self.backbone, self.neck_settings = backbone, neck
        self.linear = nn.Linear(n_inputs, neck.width) if neck.width else nn.Identity()
        layers = [nn.BatchNorm1d(neck.width)] * neck.batch_norm + [nn.ReLU()] * neck.relu
        self.neck = nn.Sequential(*layers, *[nn.Dropout(neck.dropout)] * bool(neck.dropout))
        self.head = nn.Linear(neck.width or n_inputs, n_outputs)
        self._frozen = False

    def freeze_backbone(self) -> None:
        """Neither its weights nor its running statistics change from now on."""
        self._frozen = True
        self.backbone.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self._frozen)
        return self

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Features and logits."""
        return self.classify(self.backbone(*inputs))

    def classify(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The same, from the backbone's output."""
        features = self.neck(self.linear(pooled.flatten(1)))
        return features, self.head(features)

    @property
    def batch_norms(self) -> list[BatchNorm]:
        return [layer for layer in (self.neck if self._frozen else self).modules() if isinstance(layer, BatchNorm)]

    @torch.no_grad()
    def absorb(self, scale: Tensor, shift: Tensor) -> None:
        """From now on, treat x as x · scale + shift was treated. The backbone must be the identity."""
        assert isinstance(self.linear, nn.Linear)
        self.linear.bias.add_(self.linear.weight @ shift)
        self.linear.weight.mul_(scale)


@torch.no_grad()
def settle(module: nn.Module, batches: Iterable[Tensors], layers: list[BatchNorm] | None = None) -> None:
    """Take the statistics of batch normalisation from these batches alone, if there are any."""
    module.eval()
    layers = [layer for layer in module.modules() if isinstance(layer, BatchNorm)] if layers is None else layers
    momenta = {layer: layer.momentum for layer in layers}
    for number, inputs in enumerate(batches if layers else ()):
        for layer in layers:
            layer.train().momentum = 1 / (number + 1)
        module(*inputs)
    for layer, momentum in momenta.items():
        layer.eval().momentum = momentum
