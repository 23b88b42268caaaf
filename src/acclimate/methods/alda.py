"""ALDA (Chen, Zhao, Liu and Cai, 2020)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from acclimate.methods.adversarial import Adversarial, reversed_features
from acclimate.methods.base import Batch, check_choice


class ALDA(Adversarial):
    """Self-training on pseudo-labels that a discriminator corrects.

    ξ = sigmoid(D(f)_ŷ) estimates how likely the pseudo-label ŷ is to be right. The corrected label c has ξ at ŷ and
    q = (1 − ξ) / (K − 1) elsewhere. D descends L_adv + L_reg, the classifier descends λ · L_T, and the features
    descend λ · L_T − λ · L_adv.

    >>> loss = cross_entropy(z_s, y_s) + ALDA(256, 31, threshold=0.9)((f_s, z_s), (f_t, z_t), y_s, progress)

    Args:
        threshold: target rows whose top probability is at most this are left out of L_adv and L_T.
        loss: the loss inside L_T, "unhinged" or "cross-entropy".
        regularize: False drops L_reg, for the paper's ablation.
        correct: False drops L_T.
        reversal: multiplies the reversed gradient alone, so that L_T can outweigh it.
        correction: L_T's multiplier, which may be "1/K".
        ramp_correction: whether λ multiplies L_T too.
        pooled: make L_adv one mean over the source's rows and the kept target rows, not the sum of two means.
        discriminator: maps (n, n_features) to (n, n_classes) logits.
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        threshold: float = 0.0,
        loss: str = "unhinged",
        regularize: bool = True,
        correct: bool = True,
        reversal: float = 1.0,
        correction: float | str = 1.0,
        ramp_correction: bool = True,
        pooled: bool = False,
        discriminator: nn.Module | None = None,
        hidden: int = 256,
        dropout: float = 0.0,
        strength: float = 1.0,
    ) -> None:
        super().__init__(n_features, n_classes, (n_features, hidden, n_classes), discriminator, dropout, strength)
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must lie between 0 and 1, not {threshold}.")
        self.threshold = threshold
        self.loss = check_choice("loss", loss, ("unhinged", "cross-entropy"))
        self.regularize = regularize
        self.correct = correct
        self.reversal = float(reversal)
        self.correction = 1 / n_classes if correction == "1/K" else float(correction)
        self.ramp_correction = ramp_correction
        self.pooled = pooled

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        source, target, n_source = batch.source, batch.target, len(batch.labels)
        pseudo_labels = torch.cat([source.logits, target.logits]).argmax(1, keepdim=True)
        features = reversed_features(source.features, target.features, batch.ramp * self.reversal)
        trust_logit = self.discriminate(features).gather(1, pseudo_labels)[:, 0]
        if_right, if_wrong = corrected_label_bce(trust_logit, self.n_classes)

        log_p = target.logits.log_softmax(1)
        log_top = log_p.gather(1, pseudo_labels[n_source:])[:, 0]
        # A mask, not a selection: shapes stay fixed, and no rows left gives 0.
        kept = (log_top.detach().exp() > self.threshold).to(log_p.dtype)
        n_kept = kept.sum()

        on_source = torch.where(pseudo_labels[:n_source, 0] == batch.labels, if_right[:n_source], if_wrong[:n_source])
        on_target = (kept * if_wrong[n_source:]).sum()
        if self.pooled:
            terms = {"adversarial": (on_source.sum() + on_target) / (n_source + n_kept)}
        else:
            terms = {"adversarial": on_source.mean() + on_target / n_kept.clamp_min(1)}
        if self.regularize:
            terms["regularizer"] = cross_entropy(self.discriminate(source.features.detach()), batch.labels)
        if self.correct:
            trust = trust_logit[n_source:].detach().sigmoid()
            other = (1 - trust) / (self.n_classes - 1)
            if self.loss == "unhinged":
                per_row = 1 - other - (trust - other) * log_top.exp()
            else:
                per_row = -other * log_p.sum(1) - (trust - other) * log_top
            weight = self.correction * (batch.ramp if self.ramp_correction else 1)
            terms["corrected"] = weight * (kept * per_row).sum() / n_kept.clamp_min(1)
        return terms

    @torch.no_grad()
    def trust(self, features: Tensor) -> Tensor:
        """ξ for every class, (n, K): the diagonal of each row's confusion matrix."""
        return self.discriminate(features).sigmoid()


def corrected_label_bce(trust_logit: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """Σ_k BCE(c_k, ·) in closed form: against onehot(ŷ), and against any label with no mass on ŷ."""
    log_trust, log_doubt = logsigmoid(trust_logit), logsigmoid(-trust_logit)
    log_q = log_doubt - math.log(n_classes - 1)
    # With two classes 1 − q is ξ itself, and log1p(−q) would reach −∞.
    log_not_q = log_trust if n_classes == 2 else torch.log1p(-log_q.exp())
    return -log_trust - (n_classes - 1) * log_not_q, -log_doubt - log_q - (n_classes - 2) * log_not_q
