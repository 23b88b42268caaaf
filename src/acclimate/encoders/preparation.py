"""From read inputs to the rows that predictors take, and running a module over those rows."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.base import Encoder
from acclimate.encoders.scaling import Scaler, Scaling
from acclimate.encoders.tensors import AsGiven, with_last_layer
from acclimate.readers.data import Inputs
from acclimate.runtime import ranks
from acclimate.runtime.hardware import exact_convolutions
from acclimate.runtime.progress import progress_bar
from acclimate.runtime.rows import Rows, to_device

_CHUNK_ROWS, _CHUNK_CELLS = 16_384, 4_000_000


class Prepared(NamedTuple):
    rows: Rows
    embedded: np.ndarray | None
    """A frozen encoder's features, before scaling."""


@dataclass(frozen=True)
class Preparation:
    """Read inputs → the rows that predictors take."""

    encoder: Encoder
    scaling: Scaling | None
    """For a frozen encoder's features."""

    @cached_property
    def scaler(self) -> nn.Module:
        return Scaler(self.scaling) if self.scaling else nn.Identity()

    @property
    def column_names(self) -> list[str]:
        """Of the user's columns among a frozen encoder's features."""
        return self.encoder.column_names() if self.scaling else []

    def prepare(self, inputs: Inputs, device: torch.device) -> Prepared:
        if self.encoder.frozen:
            prepared = self.scaled(self.encoder.embed(inputs, device))
            return (
                prepared._replace(rows=prepared.rows.beside(self.encoder.inputs(inputs)))
                if self.encoder.keeps_inputs
                else prepared
            )
        return Prepared(self.encoder.inputs(inputs), None)

    def scaled(self, embedded: np.ndarray) -> Prepared:
        return Prepared(Rows.of_array(embedded).map(self.scaler), embedded)

    def backbone(self, own: nn.Module | None) -> nn.Module:
        """A new trainable backbone, ending in the user's `own` module if there is one."""
        if isinstance(self.encoder, AsGiven) and own is not None:
            return with_last_layer(own, nn.Identity())
        built_in = nn.Identity() if self.encoder.frozen else self.encoder.extractor()
        return built_in if own is None else nn.Sequential(built_in, copy.deepcopy(own))

    def outputs(
        self, compute: Callable[..., Tensor], rows: Rows, device: torch.device, title: str = "", width: int = 1
    ) -> Iterator[Tensor]:
        """`compute` on all rows, a chunk at a time, shared among the processes.

        It runs in float32, so that no row's result depends on its batch. `width` is of a row's result.
        """
        scale = 1 if device.type == "cpu" else 16
        most_bytes = scale * (2**20 if self.encoder.frozen else 2**21 if self.encoder.kind == "cached" else 2**19)
        most_rows = scale * (4096 if self.encoder.frozen else 16 if self.encoder.kind == "table" else 256)
        step = min(_CHUNK_ROWS, _CHUNK_CELLS // width)
        with progress_bar(title, len(rows) if title else 0) as advance:
            for start in range(0, len(rows), step):
                chunk = np.arange(start, min(start + step, len(rows)))
                mine, parts = rows.subset(chunk[ranks.share(len(chunk))]), []
                for batch in mine.batches(most_bytes, most_rows):
                    with torch.no_grad(), exact_convolutions(device):
                        parts.append(compute(*(to_device(tensor, device) for tensor in batch)).cpu())
                    advance(len(parts[-1]) * ranks.size())
                yield ranks.gather_shares(torch.cat(parts) if parts else torch.empty(0, 0), len(chunk))

    def all_outputs(self, compute: Callable[..., Tensor], rows: Rows, device: torch.device, title: str = "") -> Tensor:
        return torch.cat(list(self.outputs(compute, rows, device, title)))
