"""The interface that every adaptation method shares."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Outputs(NamedTuple):
    """What the network gives for one domain's rows: features (n, d) and logits (n, K).

    >>> features, logits = batch.target
    """

    features: Tensor
    logits: Tensor


class Batch(NamedTuple):
    """One step's rows, as a method sees them. Logits are at least float32.

    >>> batch.ramp * (batch.source.features.mean(0) - batch.target.features.mean(0)).square().mean()
    """

    source: Outputs
    target: Outputs
    labels: Tensor
    """Class index of each source row."""
    ramp: float | Tensor
    """λ, which rises from 0 to the method's `strength` as training goes on."""


class Method(nn.Module):
    """A loss to add to the source cross-entropy. Subclasses implement `terms`.

    One backward pass serves the network and the method's own parameters alike, so give both to the optimiser.

    >>> loss = cross_entropy(z_s, y_s) + method((f_s, z_s), (f_t, z_t), y_s, progress)
    """

    def __init__(self, n_features: int, n_classes: int, *, strength: float = 1.0) -> None:
        super().__init__()
        if n_features < 1 or n_classes < 2:
            raise ValueError(f"A method needs a feature and two classes, not {n_features} and {n_classes}.")
        self.n_features = n_features
        self.n_classes = n_classes
        self.strength = float(strength)

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalar losses, to be summed."""
        raise NotImplementedError

    def named_losses(
        self,
        source: tuple[Tensor, Tensor],
        target: tuple[Tensor, Tensor],
        labels: Tensor,
        progress: float | Tensor,
    ) -> dict[str, Tensor]:
        """The terms that `forward` sums, for logging."""
        source, target = (Outputs(features, full_precision(logits)) for features, logits in (source, target))
        return self.terms(Batch(source, target, labels, self.strength * ramp(progress)))

    def forward(
        self,
        source: tuple[Tensor, Tensor],
        target: tuple[Tensor, Tensor],
        labels: Tensor,
        progress: float | Tensor,
    ) -> Tensor:
        """The loss for (features, logits) of each domain, with `progress` running from 0 to 1."""
        return torch.stack(list(self.named_losses(source, target, labels, progress).values())).sum()


class Sum(Method):
    """Several methods at once.

    >>> Sum(CDAN(256, 31, entropy=True), MCC(256, 31))
    """

    def __init__(self, *parts: Method) -> None:
        super().__init__(parts[0].n_features, parts[0].n_classes)
        self.parts = parts
        for index, part in enumerate(parts):
            self.add_module(str(index), part)

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        return summed_by_name(part.terms(batch._replace(ramp=batch.ramp * part.strength)) for part in self.parts)


def summed_by_name(parts: Iterable[dict[str, Tensor]]) -> dict[str, Tensor]:
    terms: dict[str, Tensor] = {}
    for part in parts:
        for name, value in part.items():
            terms[name] = terms[name] + value if name in terms else value
    return terms


def ramp(progress: float | Tensor) -> float | Tensor:
    """λ = 2 / (1 + exp(−10 · progress)) − 1, which is tanh(5 · progress).

    >>> ramp(0.5)
    """
    return torch.tanh(5 * progress) if isinstance(progress, Tensor) else math.tanh(5 * progress)


def full_precision(values: Tensor) -> Tensor:
    """Half precision becomes float32; float64 stays."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def mean_one(weights: Tensor) -> Tensor:
    """Scale to mean 1. The scale passes no gradient."""
    return weights / weights.detach().mean()


def entropy(logits: Tensor) -> Tensor:
    """H(softmax(logits)) of each row."""
    log_p = logits.log_softmax(1)
    return -(log_p.exp() * log_p).sum(1)


def certainty(logits: Tensor) -> Tensor:
    """1 + exp(−H): 2 for a row that is sure of its class, and less as it is less sure."""
    return 1 + torch.exp(-entropy(logits))


def check_choice(setting: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f"{setting} must be one of {', '.join(choices)}, not {value!r}.")
    return value
