"""JAN (Long, Zhu, Wang and Jordan, 2017)."""

from torch import Tensor

from acclimate.methods.base import Batch
from acclimate.methods.dan import DAN
from acclimate.methods.kernels import gaussian_kernel


class JAN(DAN):
    """DAN on features and predictions jointly: its kernel, times one Gaussian kernel on the class probabilities.

    >>> loss = cross_entropy(z_s, y_s) + JAN(256, 31)((f_s, z_s), (f_t, z_t), y_s, progress)
    """

    def kernel(self, batch: Batch) -> Tensor:
        source, target = batch.source.logits.softmax(1), batch.target.logits.softmax(1)
        return super().kernel(batch) * gaussian_kernel(source, target, (1.0,))
