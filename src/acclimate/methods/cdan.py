"""CDAN and CDAN+E (Long, Cao, Wang and Jordan, 2018)."""

import math

import torch
from torch import Tensor, nn

from acclimate.methods.adversarial import Adversarial, reversed_features, scale_gradient
from acclimate.methods.base import Batch, certainty, check_choice, mean_one

MAX_MULTILINEAR = 4096


class Multilinear(nn.Module):
    """T(f, g) = f ⊗ g, at index k · d_f + i."""

    def __init__(self, n_features: int, n_classes: int) -> None:
        super().__init__()
        self.width = n_features * n_classes

    def forward(self, features: Tensor, predictions: Tensor) -> Tensor:
        return (predictions[:, :, None] * features[:, None, :]).flatten(1)


class Randomized(nn.Module):
    """T(f, g) = (f R_f) ⊙ (g R_g) / √d, whose inner products are unbiased estimates of those of f ⊗ g."""

    feature_matrix: Tensor
    class_matrix: Tensor

    def __init__(self, n_features: int, n_classes: int, width: int = 1024, distribution: str = "gaussian") -> None:
        super().__init__()
        self.width = width
        for name, rows in (("feature_matrix", n_features), ("class_matrix", n_classes)):
            matrix = torch.empty(rows, width)
            # The uniform distribution on ±√3 has unit variance.
            self.register_buffer(
                name, matrix.normal_() if distribution == "gaussian" else matrix.uniform_(-(3**0.5), 3**0.5)
            )

    def forward(self, features: Tensor, predictions: Tensor) -> Tensor:
        return (features @ self.feature_matrix) * ((predictions / math.sqrt(self.width)) @ self.class_matrix)


class Concatenated(nn.Module):
    """T(f, g) = f ⊕ g, the paper's weaker baseline."""

    def __init__(self, n_features: int, n_classes: int) -> None:
        super().__init__()
        self.width = n_features + n_classes

    def forward(self, features: Tensor, predictions: Tensor) -> Tensor:
        return torch.cat([features, predictions], dim=1)


class CDAN(Adversarial):
    """L = mean_s w · BCE(D(T), 1) + mean_t w · BCE(D(T), 0), where T conditions features on the prediction.

    D descends L and the features ascend λ · L. No gradient flows through the prediction.

    >>> loss = cross_entropy(z_s, y_s) + CDAN(256, 31, entropy=True)((f_s, z_s), (f_t, z_t), y_s, progress)

    Args:
        entropy: CDAN+E, where w = 1 + exp(−H(prediction)), scaled to mean 1 in each domain. Otherwise w = 1.
        entropy_gradient: let a reversed gradient reach the logits through w, as the authors' code does.
        conditioning: "multilinear", "randomized", "concat", or "auto": multilinear up to 4096 values, then randomized.
        random_width: the randomized map's size.
        distribution: its entries', "gaussian" or "uniform".
        scale: multiplies L, for D and the features alike. The authors' code has 0.5.
        discriminator: maps (n, `condition.width`) to one logit a row.
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        entropy: bool = False,
        entropy_gradient: bool = False,
        conditioning: str = "auto",
        random_width: int = 1024,
        distribution: str = "gaussian",
        scale: float = 1.0,
        discriminator: nn.Module | None = None,
        hidden: int = 256,
        dropout: float = 0.0,
        strength: float = 1.0,
    ) -> None:
        check_choice("conditioning", conditioning, ("auto", "multilinear", "randomized", "concat"))
        check_choice("distribution", distribution, ("gaussian", "uniform"))
        condition: Multilinear | Randomized | Concatenated
        if conditioning == "concat":
            condition = Concatenated(n_features, n_classes)
        elif conditioning == "multilinear" or (conditioning == "auto" and n_features * n_classes <= MAX_MULTILINEAR):
            condition = Multilinear(n_features, n_classes)
        else:
            condition = Randomized(n_features, n_classes, random_width, distribution)
        super().__init__(n_features, n_classes, (condition.width, hidden, 1), discriminator, dropout, strength)
        self.condition = condition
        self.scale = float(scale)
        self.entropy = entropy
        self.entropy_gradient = entropy_gradient

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        features = reversed_features(batch.source.features, batch.target.features, batch.ramp)
        logits = torch.cat([batch.source.logits, batch.target.logits])
        conditioned = self.condition(features, logits.detach().softmax(1).to(features.dtype))
        if not self.entropy:
            return {"domain": self.scale * self.domain_loss(conditioned, len(batch.labels))}
        logits = scale_gradient(logits, -batch.ramp) if self.entropy_gradient else logits.detach()
        weights = certainty(logits).tensor_split([len(batch.labels)])
        return {"domain": self.scale * self.domain_loss(conditioned, len(batch.labels), tuple(map(mean_one, weights)))}
