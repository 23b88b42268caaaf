"""Deep CORAL (Sun and Saenko, 2016)."""

from torch import Tensor

from acclimate.methods.base import Batch, Method, full_precision


class CORAL(Method):
    """λ · ‖C_s − C_t‖²_F / (4 d²), where C is the covariance of a domain's d features.

    >>> loss = cross_entropy(z_s, y_s) + CORAL(256, 31)((f_s, z_s), (f_t, z_t), y_s, progress)
    """

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        difference = _covariance(batch.source.features) - _covariance(batch.target.features)
        return {"covariance": batch.ramp * difference.square().mean() / 4}


def _covariance(features: Tensor) -> Tensor:
    centred = features - features.mean(0)
    return full_precision(centred.T @ centred) / max(len(features) - 1, 1)
