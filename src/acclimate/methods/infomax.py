"""Information maximisation (Krause, Perona and Gomes, 2010)."""

from torch import Tensor

from acclimate.methods.base import Batch, Method, entropy


class InfoMax(Method):
    """λ · (mean_t H(p) − H(mean_t p)): each target row sure of its class, and the rows spread over the classes.

    >>> loss = cross_entropy(z_s, y_s) + InfoMax(256, 31)((f_s, z_s), (f_t, z_t), y_s, progress)
    """

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        logits = batch.target.logits
        log_totals = logits.log_softmax(1).logsumexp(0, keepdim=True)
        return {"information": batch.ramp * (entropy(logits).mean() - entropy(log_totals)[0])}
