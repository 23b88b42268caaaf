"""DANN (Ganin and Lempitsky, 2015)."""

from torch import Tensor, nn

from acclimate.methods.adversarial import Adversarial, reversed_features
from acclimate.methods.base import Batch


class DANN(Adversarial):
    """L = mean_s BCE(D(f), 1) + mean_t BCE(D(f), 0). D descends L and the features ascend λ · L.

    A `discriminator` of your own maps (n, n_features) to one logit a row.

    >>> loss = cross_entropy(z_s, y_s) + DANN(256, 31)((f_s, z_s), (f_t, z_t), y_s, progress)
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        discriminator: nn.Module | None = None,
        hidden: int = 256,
        dropout: float = 0.0,
        strength: float = 1.0,
    ) -> None:
        super().__init__(n_features, n_classes, (n_features, hidden, 1), discriminator, dropout, strength)

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        features = reversed_features(batch.source.features, batch.target.features, batch.ramp)
        return {"domain": self.domain_loss(features, len(batch.labels))}
