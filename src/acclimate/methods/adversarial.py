"""What the adversarial methods share: gradient reversal and the discriminator."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from acclimate.methods.base import Method, full_precision


def scale_gradient(values: Tensor, factor: float | Tensor) -> Tensor:
    """The same values, whose gradient is multiplied by `factor`. A negative one reverses it."""
    constant = values.detach()
    return constant + (values - constant) * factor


class Adversarial(Method):
    """A method with a discriminator: the caller's, or inputs → hidden → hidden → outputs."""

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        shape: tuple[int, int, int],
        discriminator: nn.Module | None,
        dropout: float,
        strength: float,
    ) -> None:
        super().__init__(n_features, n_classes, strength=strength)
        if discriminator is None:
            inputs, hidden, outputs = shape
            layers: list[nn.Module] = []
            for width in (inputs, hidden):
                layers += [nn.Linear(width, hidden), nn.ReLU(inplace=True), nn.Dropout(dropout)]
            discriminator = nn.Sequential(*layers, nn.Linear(hidden, outputs))
        self.discriminator = discriminator

    def discriminate(self, inputs: Tensor) -> Tensor:
        return full_precision(self.discriminator(inputs))

    def domain_loss(self, inputs: Tensor, n_source: int, weights: tuple[Tensor | float, ...] = (1.0, 1.0)) -> Tensor:
        """mean_s w · BCE(D, 1) + mean_t w · BCE(D, 0), for source rows stacked above target rows."""
        logits = self.discriminate(inputs).reshape(len(inputs))
        source, target = logits.tensor_split([n_source])
        return (weights[0] * softplus(-source)).mean() + (weights[1] * softplus(target)).mean()


def reversed_features(source: Tensor, target: Tensor, ramp: float | Tensor) -> Tensor:
    """Both domains' features, stacked, which ascend λ times whatever loss follows."""
    return scale_gradient(torch.cat([source, target]), -ramp)
