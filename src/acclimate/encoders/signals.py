"""Sensor signals (n, channels, time), through a built-in 1-D network or the user's own module."""

import warnings
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.base import Encoder
from acclimate.readers.data import LazyArray, spread
from acclimate.runtime.errors import InputError
from acclimate.runtime.rows import Rows, Tensors

_FAR = 20.0


@dataclass(frozen=True)
class Signals(Encoder):
    kind: ClassVar[str] = "signals"
    reads: ClassVar[str] = "signals"
    mean: list[float]
    std: list[float]
    length: int
    network: str | None = "signal-cnn"

    @classmethod
    def fit(cls, sources: list[np.ndarray], network: str | None) -> Self:
        channels, length = sources[0].shape[1:][:: -1 if _is_time_first(sources[0]) else 1]
        most = max(20, 4_000_000 // (channels * length))
        sample = np.concatenate([_of_shape(source, channels, length)[spread(len(source), most)] for source in sources])
        sample = np.where(np.isfinite(sample), sample, np.nan).astype(np.float64)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # channels with nothing in them
            mean, std = np.nan_to_num(np.nanmean(sample, (0, 2))), np.nanstd(sample, (0, 2))
        return cls(mean.tolist(), np.where(std > 0, std, 1).tolist(), length, network)

    @property
    def frozen(self) -> bool:
        return False

    def describe(self) -> str:
        return f"signals of {len(self.mean)} channels × {self.length} steps, through {self.network or 'your module'}"

    def inputs(self, data: np.ndarray) -> Rows:
        return Rows.of_array(_of_shape(data, len(self.mean), self.length))

    def extractor(self) -> nn.Module:
        network = [SignalCNN(len(self.mean), self.length)] if self.network else []
        return nn.Sequential(ChannelScaler(self.mean, self.std), *network)

    def augment(self, inputs: Tensors) -> Tensors:
        """What differs between sensors and wearers: pace, phase, gain, offset, cross-talk between axes, and noise."""
        (signals,) = inputs
        count, channels, length = signals.shape
        mean, std = (_column(tuple(values), signals.device) for values in (self.mean, self.std))
        signals = ChannelScaler.standardize(signals, mean, std)

        def uniform(*shape: int) -> Tensor:
            return torch.rand(count, *shape, device=signals.device) * 2 - 1

        middle = (length - 1) / 2
        times = (torch.arange(length, device=signals.device) - middle) * torch.exp(0.25 * uniform(1, 1))
        times = (times + middle + 0.15 * length * uniform(1, 1)).abs()
        times = (2 * middle - (2 * middle - times).abs()).clamp(0)  # reflected at both ends
        before = times.long().expand(-1, channels, -1)
        after = (before + 1).clamp(max=length - 1)
        signals = signals.gather(2, before).lerp(signals.gather(2, after), times.frac())

        level = signals.mean(2, keepdim=True)
        signals = level + (signals - level) * torch.exp(0.25 * uniform(1, 1) + 0.15 * uniform(channels, 1))
        if channels <= 64:  # mixing costs the square of the channels
            signals = signals + (0.5 / channels**0.5 * uniform(channels, channels)) @ signals
        signals = signals + 0.2 * uniform(channels, 1) + 0.03 * uniform(channels, length)
        return (signals * std + mean,)

    def example(self) -> dict[str, np.ndarray]:
        standard = np.random.default_rng(0).normal(size=(3, self.length, len(self.mean)))
        return {"signals": np.ascontiguousarray((standard * self.std + self.mean).swapaxes(1, 2), np.float32)}

    def outside_graph(self) -> dict[str, Any]:
        return {"signals": "float32 (batch, channels, time), in the units given to fit. NaN means missing."}


class ChannelScaler(nn.Module):
    """Standardises each channel by the source's statistics. A missing sample takes the mean."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean)[:, None], persistent=False)
        self.register_buffer("std", torch.tensor(std)[:, None], persistent=False)

    @staticmethod
    def standardize(signals: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        return torch.where(signals.isnan(), 0.0, ((signals - mean) / std).clamp(-_FAR, _FAR))

    def forward(self, signals: Tensor) -> Tensor:
        return self.standardize(signals, self.mean, self.std)


class SignalCNN(nn.Module):
    """Convolutions pooled over time, beside each channel's own level and spread."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        # Longer windows get more halvings, so that the last layer always sees a good part of one.
        widths = [channels, 32, 64, *[128] * max(1, (length // 32).bit_length() - 2)]
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            # Two-dimensional layers of height 1 have the fast channels-last kernels.
            layers += [
                nn.Conv2d(inputs, outputs, (1, 7), (1, 2), (0, 3), bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        self.convolutions = nn.Sequential(*layers)
        self.summary_norm = nn.BatchNorm1d(2 * channels)

    def forward(self, signals: Tensor) -> Tensor:
        level = signals.mean(2)
        motion = signals - level[:, :, None]
        summary = torch.cat([level, (motion.square().mean(2) + 1e-4).log()], dim=1)
        shapes = self.convolutions(motion[:, :, None]).mean((2, 3))
        return torch.cat([shapes.float(), self.summary_norm(summary)], dim=1)


@cache
def _column(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Made once, since a step that copies from the host cannot be replayed as a CUDA graph."""
    return torch.tensor(values, device=device)[:, None]


def _is_time_first(signals: np.ndarray) -> bool:
    """Time is the longer axis, unless the shorter is long enough to be time too, and is the smoother."""
    if signals.shape[1] <= signals.shape[2] or signals.shape[2] < 16:
        return bool(signals.shape[1] > signals.shape[2] and signals.shape[1] >= 16)
    sample = np.nan_to_num(signals[spread(len(signals), 50)].astype(np.float64))
    along_first, along_second = (np.abs(np.diff(sample, axis=axis)).mean() for axis in (1, 2))
    return bool(along_first < 1.1 * along_second)


def _of_shape(signals: Any, channels: int, length: int) -> Any:
    if signals.shape[1:] == (length, channels) != (channels, length):
        return LazyArray((len(signals), channels, length), signals.dtype, lambda rows: signals[rows].swapaxes(1, 2))
    if signals.shape[1:] != (channels, length):
        raise InputError(
            f"These signals have {signals.shape[1]} channels × {signals.shape[2]} steps, "
            f"but the source's have {channels} × {length}. Cut or resample them to one shape."
        )
    return signals
