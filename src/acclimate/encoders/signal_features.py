"""Sensor signals as fixed features: levels, energy by scale and by time, and responses to random kernels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, pad

from acclimate.encoders.signals import ChannelScaler, Signals

_KERNELS, _KERNEL_LENGTH = 128, 9


@dataclass(frozen=True)
class SignalFeatures(Signals):
    kind: ClassVar[str] = "signal-features"

    @property
    def frozen(self) -> bool:
        return True

    @property
    def tabular(self) -> bool:
        return True

    def extractor(self) -> nn.Module:
        return nn.Sequential(ChannelScaler(self.mean, self.std), _Summaries(len(self.mean), self.length))

    @torch.no_grad()
    def embed(self, data: np.ndarray, device: torch.device) -> np.ndarray:
        extractor = self.extractor()
        return torch.cat([extractor(*batch) for batch in self.inputs(data).batches(2**18)]).numpy()


class _Summaries(nn.Module):
    """Dilated random kernels follow ROCKET (Dempster, Petitjean and Webb, 2020)."""

    kernels: Tensor
    segments: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.padding = max(0, _KERNEL_LENGTH - length)
        length += self.padding
        self.dilations = [2**power for power in range(((length - 1) // (_KERNEL_LENGTH - 1)).bit_length())]
        # Saved models rely on these draws, and only the legacy generator promises never to change them.
        rng, shape = np.random.RandomState(0), (len(self.dilations), _KERNELS // len(self.dilations), channels)
        kernels = rng.normal(size=(*shape, _KERNEL_LENGTH))
        used = (rng.random_sample(shape) < 1 / channels) | (
            rng.randint(channels, size=(*shape[:2], 1)) == np.arange(channels)
        )
        kernels = (kernels - kernels.mean(3, keepdims=True)) * used[..., None]
        kernels /= np.sqrt(np.square(kernels).sum((2, 3), keepdims=True))
        count = min(max(2, min(32, 64 // channels)), length // 2)
        segments = np.eye(count)[np.arange(length - 1) * count // (length - 1)]
        for name, values in {"kernels": kernels, "segments": segments / segments.sum(0)}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, signals: Tensor) -> Tensor:
        level = signals.mean(2)
        motion = pad(signals - level[:, :, None], (0, self.padding))
        energy = _energy(motion)
        standard = motion / energy.sqrt()[:, :, None]
        squared, steps = standard.square(), motion[:, :, 1:] - motion[:, :, :-1]
        parts = [
            level,
            energy.log(),
            signals.amax(2),
            signals.amin(2),
            (squared * standard).mean(2),
            _energy(squared).log(),
        ]
        parts += [
            (motion[:, :, 1:] @ self.segments).flatten(1),
            (steps.square() @ self.segments + 1e-4).log().flatten(1),
        ]
        for kernels, gap in zip(self.kernels, self.dilations, strict=True):
            bends = motion[:, :, 2 * gap :] - 2 * motion[:, :, gap:-gap] + motion[:, :, : -2 * gap]
            responses = conv1d(motion, kernels, dilation=gap)
            strength = _energy(responses)
            parts += [_energy(bends).log(), strength.log(), responses.amax(2) / strength.sqrt()]
        return torch.cat(parts, dim=1)


def _energy(signals: Tensor) -> Tensor:
    return signals.square().mean(2) + 1e-4
