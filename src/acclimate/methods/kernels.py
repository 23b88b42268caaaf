"""Gaussian kernels and the maximum mean discrepancy, which DAN and JAN share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from acclimate.methods.base import full_precision

BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)


def gaussian_kernel(source: Tensor, target: Tensor, bandwidths: Sequence[float]) -> Tensor:
    """Σ_b exp(−‖x − y‖² / (b · m)) between all stacked rows, where m is the detached mean of ‖x − y‖² over pairs."""
    rows = full_precision(torch.cat([source, target]))
    with torch.autocast(rows.device.type, enabled=False):  # the subtraction below needs every bit
        norms = rows.square().sum(1)
        distances = (norms[:, None] + norms - 2 * rows @ rows.T).clamp_min(0)
    typical = (distances.detach().sum() / (len(rows) * (len(rows) - 1))).clamp_min(1e-12)
    return torch.stack([torch.exp(distances / (-bandwidth * typical)) for bandwidth in bandwidths]).sum(0)


def squared_mmd(kernel: Tensor, n_source: int) -> Tensor:
    """The unbiased estimate, which leaves out each row's kernel with itself."""

    def within(block: Tensor) -> Tensor:
        return (block.sum() - block.diagonal().sum()) / max(len(block) * (len(block) - 1), 1)

    between = kernel[:n_source, n_source:].mean()
    return within(kernel[:n_source, :n_source]) + within(kernel[n_source:, n_source:]) - 2 * between
