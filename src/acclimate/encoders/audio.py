"""Sounds, through a frozen pretrained encoder that is run on each clip's own length."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, gelu, pad

from acclimate.encoders.base import Encoder
from acclimate.encoders.frozen import Job, frozen_features
from acclimate.encoders.hub import Pretrained
from acclimate.readers import sounds
from acclimate.readers.data import MediaFiles
from acclimate.runtime.errors import InputError
from acclimate.runtime.rows import Tensors

DEFAULT_BACKBONE = "openai/whisper-base"
_RATE, _WINDOW, _HOP = 16_000, 400, 160
_PIECE = 30 * _RATE
_STEP = 8 * _HOP
"""Lengths are rounded up to this, since each new shape costs the processor's kernels a setting up."""


@dataclass(frozen=True)
class Audio(Encoder):
    kind: ClassVar[str] = "audio"
    reads: ClassVar[str] = "audio"
    pretrained: Pretrained

    @staticmethod
    def of(name: str) -> "Audio":
        pretrained = Pretrained.find(name)
        config = pretrained.settings("config.json")
        if config.get("model_type") != "whisper" and "conv_kernel" not in config:
            raise InputError(f"Sounds need a Whisper or wav2vec 2.0 backbone, such as {DEFAULT_BACKBONE}, not {name}.")
        return Audio(pretrained)

    @property
    def frozen(self) -> bool:
        return True

    def describe(self) -> str:
        return f"sounds, through {self.pretrained.name} (frozen)"

    def extractor(self) -> nn.Module:
        return AudioExtractor(self.pretrained)

    def embed(self, data: MediaFiles, device: torch.device) -> np.ndarray:
        def pieces(row: int) -> Tensors:
            samples = sounds.decode(data, row, _RATE, data.digests[row])
            count = -(-len(samples) // _PIECE)
            length = -(-len(samples) // (count * _STEP)) * _STEP
            return (torch.from_numpy(np.pad(samples, (0, count * length - len(samples)))).view(1, count, length),)

        def jobs(rows: list[int]) -> Iterator[Job]:
            return (([row], partial(pieces, row)) for row in rows)

        return frozen_features(self, self.pretrained, data.digests, jobs, device)

    def example(self) -> dict[str, np.ndarray]:
        return {"waveform": np.random.default_rng(0).normal(0, 0.1, (3, 2, 10 * _STEP)).astype(np.float32)}

    def outside_graph(self) -> dict[str, Any]:
        return {
            "waveform": f"float32 (batch, pieces, samples): mono at {_RATE} Hz, from -1 to 1. Cut a clip into as few "
            f"equal pieces of at most {_PIECE} samples as hold it, with zeros at its end to make each a multiple of "
            f"{_STEP}."
        }


class AudioExtractor(nn.Module):
    """Waveforms (n, pieces, samples) → the time-mean of the last layer, and the spectrum's mean and spread.

    A speech model's last layer keeps the words. What machines and animals sound like is clearer in the spectrum.
    """

    def __init__(self, pretrained: Pretrained) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        self.model = pretrained.transformer(lambda model: model.encoder if hasattr(model, "decoder") else model)
        bands = getattr(self.model.config, "num_mel_bins", 80)
        angles = 2 * torch.pi * torch.outer(torch.arange(_WINDOW // 2 + 1), torch.arange(_WINDOW)).double() / _WINDOW
        # Plain attributes, which stay in float32 whatever the model runs in.
        self.waves = (torch.cat([angles.cos(), angles.sin()]) * torch.hann_window(_WINDOW)).float()[:, None]
        self.bands = torch.tensor(
            mel_filter_bank(_WINDOW // 2 + 1, bands, 0, 8000, _RATE, "slaney", "slaney").T
        ).float()

    def forward(self, waveform: Tensor) -> Tensor:
        pieces, dtype = waveform.flatten(0, 1), next(self.model.parameters()).dtype
        spectrum = self.log_mel(pieces)
        if hasattr(self.model, "conv1"):
            hidden = self._whisper(spectrum.to(dtype))
        else:
            pieces = (pieces - pieces.mean(1, keepdim=True)) / (pieces.std(1, keepdim=True) + 1e-5)
            hidden = self.model(pieces.to(dtype)).last_hidden_state
        features = torch.cat([hidden.float().mean(1), spectrum.mean(2), spectrum.std(2)], dim=1)
        return features.unflatten(0, waveform.shape[:2]).mean(1)

    def log_mel(self, pieces: Tensor) -> Tensor:
        """Whisper's own spectrogram."""
        padded = pad(pieces[:, None], (_WINDOW // 2,) * 2, "reflect")
        real, imaginary = conv1d(padded, self.waves.to(pieces.device), stride=_HOP)[:, :, :-1].square().chunk(2, 1)
        logs = (self.bands.to(pieces.device) @ (real + imaginary)).clamp(min=1e-10).log10()
        return (logs.maximum(logs.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def _whisper(self, spectrum: Tensor) -> Tensor:
        """Its own `forward` insists on 30 seconds."""
        hidden = gelu(self.model.conv2(gelu(self.model.conv1(spectrum)))).transpose(1, 2)
        hidden = hidden + self.model.embed_positions.weight[: hidden.shape[1]]
        for layer in self.model.layers:
            hidden = output[0] if isinstance(output := layer(hidden, None), tuple) else output
        return self.model.layer_norm(hidden)
