"""A fitted model: everything between read inputs and class probabilities."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from acclimate import ranks
from acclimate.encoders import Encoder
from acclimate.encoders.scaling import Scaler, Scaling
from acclimate.hardware import exact_convolutions
from acclimate.network import Neck, Network
from acclimate.progress import progress_bar
from acclimate.readers.data import Inputs
from acclimate.readers.domains import Layout
from acclimate.rows import Rows, Tensors, to_device

Views = Callable[[Tensors], list[Tensors]]
_CHUNK_ROWS = 16_384


class Ensemble(nn.Module):
    """The logarithm of the mean probabilities over networks and views, divided by a temperature."""

    def __init__(self, networks: Sequence[Network], views: Views, temperature: float = 1.0) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.views = views
        self.temperature = temperature

    def forward(self, *inputs: Tensor) -> Tensor:
        logs = [network(*view)[1].log_softmax(1) for network in self.networks for view in self.views(inputs)]
        return (logs[0] if len(logs) == 1 else torch.stack(logs).logsumexp(0)) / self.temperature


@dataclass(frozen=True)
class Preparation:
    """Read inputs → the rows that networks take."""

    encoder: Encoder
    scaling: Scaling | None
    """For a frozen encoder's features."""

    @cached_property
    def scaler(self) -> nn.Module:
        return Scaler(self.scaling) if self.scaling else nn.Identity()

    def rows(self, inputs: Inputs, device: torch.device) -> Rows:
        return self.scaled(self.encoder.embed(inputs, device)) if self.encoder.frozen else self.encoder.inputs(inputs)

    def scaled(self, embedded: np.ndarray) -> Rows:
        return Rows.of_array(embedded).map(self.scaler)

    def backbone(self, own: nn.Module | None) -> nn.Module:
        """A new trainable backbone, ending in the user's `own` module if there is one."""
        built_in = nn.Identity() if self.encoder.frozen else self.encoder.extractor()
        return built_in if own is None else nn.Sequential(built_in, copy.deepcopy(own))

    def outputs(
        self, compute: Callable[..., Tensor], rows: Rows, device: torch.device, title: str = ""
    ) -> Iterator[Tensor]:
        """`compute` on all rows, a chunk at a time, shared among the processes.

        It runs in float32, so that no row's result depends on its batch.
        """
        scale = 1 if device.type == "cpu" else 16
        most_bytes = scale * (2**20 if self.encoder.frozen else 2**19)
        most_rows = scale * (4096 if self.encoder.frozen else 16 if self.encoder.kind == "table" else 256)
        with progress_bar(title, len(rows) if title else 0) as advance:
            for start in range(0, len(rows), _CHUNK_ROWS):
                chunk = np.arange(start, min(start + _CHUNK_ROWS, len(rows)))
                mine, parts = rows.subset(chunk[ranks.share(len(chunk))]), []
                for batch in mine.batches(most_bytes, most_rows):
                    with torch.no_grad(), exact_convolutions(device):
                        parts.append(compute(*(to_device(tensor, device) for tensor in batch)).cpu())
                    advance(len(parts[-1]) * ranks.size())
                yield ranks.gather_shares(torch.cat(parts) if parts else torch.empty(0, 0), len(chunk))

    def all_outputs(self, compute: Callable[..., Tensor], rows: Rows, device: torch.device, title: str = "") -> Tensor:
        return torch.cat(list(self.outputs(compute, rows, device, title)))


@dataclass
class Model:
    classes: np.ndarray
    layout: Layout
    preparation: Preparation
    neck: Neck
    ensemble: Ensemble
    own_backbone: bool
    """Whether the networks hold a module of the user's, whose code is not saved."""

    @property
    def networks(self) -> list[Network]:
        return [network for network in self.ensemble.networks if isinstance(network, Network)]

    @property
    def device(self) -> torch.device:
        return self.networks[0].head.weight.device

    def probabilities(self, rows: Rows) -> Iterator[np.ndarray]:
        """A chunk of rows at a time."""
        for logits in self.preparation.outputs(self.ensemble, rows, self.device, "Predicting"):
            yield logits.double().softmax(1).numpy()

    def features(self, rows: Rows) -> np.ndarray:
        """The neck's output of the best network."""
        network, views = self.networks[0], self.ensemble.views
        return self.preparation.all_outputs(lambda *inputs: network(*views(inputs)[0])[0], rows, self.device).numpy()
