"""Margin disparity discrepancy (Zhang, Liu, Long and Jordan, 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from acclimate.methods.adversarial import Adversarial, reversed_features
from acclimate.methods.base import Batch


class MDD(Adversarial):
    """L = margin · mean_s −log p'_ŷ + mean_t −log(1 − p'_ŷ), with p' = softmax(D(f)) and ŷ the prediction.

    D, a second classifier, descends L: it agrees on the source and disagrees on the target. The features ascend λ · L.

    >>> loss = cross_entropy(z_s, y_s) + MDD(256, 31)((f_s, z_s), (f_t, z_t), y_s, progress)
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        margin: float = 4.0,
        discriminator: nn.Module | None = None,
        hidden: int = 256,
        dropout: float = 0.0,
        strength: float = 0.1,
    ) -> None:
        super().__init__(n_features, n_classes, (n_features, hidden, n_classes), discriminator, dropout, strength)
        self.margin = float(margin)

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        features = reversed_features(batch.source.features, batch.target.features, batch.ramp)
        source, target = self.discriminate(features).tensor_split([len(batch.labels)])
        agree = cross_entropy(source, batch.source.logits.argmax(1))
        others = target.scatter(1, batch.target.logits.argmax(1, keepdim=True), -torch.inf)
        return {"disparity": self.margin * agree + (target.logsumexp(1) - others.logsumexp(1)).mean()}
