"""DAN (Long, Cao, Wang and Jordan, 2015)."""

from collections.abc import Sequence

from torch import Tensor

from acclimate.methods.base import Batch, Method
from acclimate.methods.kernels import BANDWIDTHS, gaussian_kernel, squared_mmd


class DAN(Method):
    """λ times the squared MMD between the domains' features, under a sum of Gaussian kernels.

    >>> loss = cross_entropy(z_s, y_s) + DAN(256, 31)((f_s, z_s), (f_t, z_t), y_s, progress)
    """

    def __init__(
        self, n_features: int, n_classes: int, *, bandwidths: Sequence[float] = BANDWIDTHS, strength: float = 1.0
    ) -> None:
        super().__init__(n_features, n_classes, strength=strength)
        self.bandwidths = tuple(map(float, bandwidths))

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        return {"discrepancy": batch.ramp * squared_mmd(self.kernel(batch), len(batch.labels))}

    def kernel(self, batch: Batch) -> Tensor:
        return gaussian_kernel(batch.source.features, batch.target.features, self.bandwidths)
