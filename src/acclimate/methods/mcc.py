"""Minimum class confusion (Jin, Wang, Long and Wang, 2020)."""

from torch import Tensor

from acclimate.methods.base import Batch, Method, certainty, check_choice, mean_one


class MCC(Method):
    """λ times the mean, over classes, of the off-diagonal mass of the row-normalised matrix C = Pᵀ diag(w) P.

    P holds the target's predictions at `temperature`, and w = 1 + exp(−H(P)), detached and scaled to mean 1.

    >>> loss = cross_entropy(z_s, y_s) + MCC(256, 31)((f_s, z_s), (f_t, z_t), y_s, progress)

    Args:
        classes: "equal" counts each class alike, as the paper does, which hands rare classes rows that are not
            theirs. "source" counts each by its share of the source batch.
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        temperature: float = 2.5,
        classes: str = "equal",
        strength: float = 1.0,
    ) -> None:
        super().__init__(n_features, n_classes, strength=strength)
        self.temperature = float(temperature)
        self.classes = check_choice("classes", classes, ("equal", "source"))

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        logits = batch.target.logits / self.temperature
        p = logits.softmax(1)
        weighted = mean_one(certainty(logits.detach()))[:, None] * p
        # Rows of P sum to 1, so C's diagonal and row sums need no K×K matrix.
        diagonal = (weighted * p).sum(0) / weighted.sum(0).clamp_min(1e-12)
        counted = diagonal if self.classes == "equal" else diagonal[batch.labels]
        return {"confusion": batch.ramp * (1 - counted.mean())}
