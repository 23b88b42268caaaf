"""Bringing numeric and categorical columns to a scale that a network can learn from."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

_LINEAR_UP_TO = 3.0


@dataclass(frozen=True)
class Scaling:
    """Statistics of the source's columns. Numbers come first, then one column of codes for each category."""

    unit: list[float]
    centre: list[float]
    spread: list[float]
    flagged: list[int]
    """Numeric columns that are missing often enough for that to be a feature."""
    levels: list[int]
    """How many codes each categorical column has."""

    @staticmethod
    def fit(numbers: np.ndarray, levels: list[int] | None = None, *, linear: bool = False) -> "Scaling":
        """`linear` bends only values far beyond the usual, for an outcome that may be linear in them."""
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32)  # as they will be when they are scaled
        numbers = np.where(np.isfinite(numbers), numbers, np.nan).astype(np.float64)
        size = np.abs(numbers)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns with nothing in them
            size[size == 0] = np.nan
            unit = np.nan_to_num(np.nanmedian(size, axis=0), nan=1.0) * (30 if linear else 1)
            compressed = np.arcsinh(numbers / unit)
            low, high = np.nanquantile(compressed, [0.005, 0.995], axis=0).reshape(2, -1)
            # A few wild values should not set the scale, unless they are all that varies.
            bulk = np.where(low < high, compressed.clip(low, high), compressed)
            centre, spread = np.nan_to_num(np.nanmean(bulk, axis=0)), np.nan_to_num(np.nanstd(bulk, axis=0))
        missing = np.isnan(numbers).mean(axis=0)
        flagged = np.flatnonzero((missing >= 0.05) & (missing <= 0.95))
        spread = np.where(spread > 1e-7, spread, 0)
        return Scaling(unit.tolist(), centre.tolist(), spread.tolist(), flagged.tolist(), levels or [])

    def owners(self) -> list[int]:
        """The input column behind each output column."""
        n_numbers = len(self.unit)
        coded = [n_numbers + column for column, count in enumerate(self.levels) for _ in range(count)]
        return [*range(n_numbers), *self.flagged, *coded]


class Scaler(nn.Module):
    """Numbers go through asinh, which tames heavy tails, are standardised, and grow only as a logarithm past 3.

    A missing number takes the centre. A column that is constant in the source gives 0, as nothing was learnt of it.
    Codes become one-hot, and the code -1 becomes all zeros.
    """

    unit: Tensor
    centre: Tensor
    gain: Tensor
    flagged: Tensor
    code_column: Tensor
    code: Tensor

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        owners = scaling.owners()[len(scaling.unit) + len(scaling.flagged) :]
        buffers = {
            "unit": torch.tensor(scaling.unit),
            "centre": torch.tensor(scaling.centre),
            "gain": torch.tensor([1 / spread if spread else 0.0 for spread in scaling.spread]),
            "flagged": torch.tensor(scaling.flagged, dtype=torch.long),
            "code_column": torch.tensor(owners, dtype=torch.long),
            "code": torch.tensor([float(code) for count in scaling.levels for code in range(count)]),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def unscaled(self, scaled: Tensor) -> Tensor:
        """The inverse of `forward`, for as many of the first numbers as are given."""
        width, inside = scaled.shape[1], scaled.clamp(-_LINEAR_UP_TO, _LINEAR_UP_TO)
        beyond = scaled - inside
        standard = inside + beyond.sign() * ((beyond.abs().clamp(max=2) / 0.3).exp() - 1)
        grown = (standard / self.gain[:width].clamp(min=1e-3) + self.centre[:width]).clamp(-20, 20).exp()
        return self.unit[:width] * (grown - 1 / grown) / 2

    def forward(self, columns: Tensor) -> Tensor:
        parts = []
        if n_numbers := len(self.unit):
            numbers = columns[:, :n_numbers]
            ratio = numbers / self.unit
            # asinh written out: these kernels are vectorised and torch's own is not.
            size = ratio.abs().clamp(max=1e18)
            standard = (ratio.sign() * (size + (size * size + 1).sqrt()).log() - self.centre) * self.gain
            inside = standard.clamp(-_LINEAR_UP_TO, _LINEAR_UP_TO)
            beyond = standard - inside
            missing = numbers.isnan()
            parts.append(torch.where(missing, 0.0, inside + 0.3 * beyond.sign() * (beyond.abs() + 1).log()))
            if len(self.flagged):
                parts.append(missing[:, self.flagged].float())
        if len(self.code):
            parts.append((columns[:, self.code_column] == self.code).float())
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
