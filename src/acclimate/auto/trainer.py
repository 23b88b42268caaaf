"""A run's data, recipe and device, and the two things done with them: training a network and applying one."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.errors import InputError, first_line
from acclimate.hardware import seeded
from acclimate.methods import Method
from acclimate.model import Ensemble, Preparation
from acclimate.network import Network
from acclimate.readers.data import spread
from acclimate.rows import Rows, Tensors, to_device
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.loop import History, Stream, train
from acclimate.training.objective import Objective
from acclimate.training.recipes import Recipe

SHOWN_ROWS = 350


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    labels: np.ndarray

    def subset(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.rows.subset(chosen), self.labels[chosen])

    def shares(self, n_classes: int) -> Tensor:
        return torch.from_numpy(self.labels).bincount(minlength=n_classes) / len(self.labels)


@dataclass
class Trainer:
    preparation: Preparation
    own_backbone: nn.Module | None
    sources: list[Labelled]
    target: Rows
    anchors: Labelled | None
    """Labelled rows of the target, where the user gave some."""
    n_classes: int
    recipe: Recipe
    device: torch.device
    seed: int
    checkpoints: Checkpoints

    @property
    def on_vectors(self) -> bool:
        """Whether the network starts at its neck."""
        return self.preparation.encoder.frozen and self.own_backbone is None

    @cached_property
    def source(self) -> Labelled:
        labels = np.concatenate([source.labels for source in self.sources])
        return Labelled(Rows.joined([source.rows for source in self.sources]), labels)

    @cached_property
    def source_shares(self) -> Tensor:
        return self.source.shares(self.n_classes)

    @cached_property
    def sample(self) -> np.ndarray:
        """The target rows that all evidence comes from."""
        return spread(len(self.target), self.recipe.evidence_rows)

    @cached_property
    def shown(self) -> Labelled:
        """The source rows that the report draws."""
        return self.source.subset(spread(len(self.source.labels), SHOWN_ROWS))

    def new_network(self) -> Network:
        with seeded(self.seed, self.device):
            backbone = self.preparation.backbone(self.own_backbone).to(self.device)
            network = Network(backbone, self._width(backbone), self.recipe.neck, self.n_classes)
        return network.to(self.device).to(memory_format=torch.channels_last)

    def train(
        self,
        name: str,
        network: Network,
        streams: list[Stream],
        recipe: Recipe,
        methods: list[Method],
        *,
        separate_domains: bool = False,
    ) -> History:
        """Train `network` in place. `streams` are in the order that `Objective` takes."""
        objective = Objective(
            network,
            methods,
            len(methods) or len(streams),
            label_smoothing=recipe.label_smoothing,
            separate_domains=separate_domains,
        ).to(self.device)
        augment = partial(self.augment, noise=recipe.noise or 0)
        return train(objective, streams, recipe, augment, self.seed_for(name), self.checkpoints, name)

    def seed_for(self, name: str) -> int:
        """By name, so that a candidate is the same network whichever others are trained."""
        return zlib.crc32(f"{self.seed} {name}".encode())

    def probabilities(self, network: Network, rows: Rows) -> np.ndarray:
        ensemble = Ensemble([network], self.preparation.encoder.views)
        return self.preparation.all_outputs(ensemble, rows, self.device, "Scoring").softmax(1).numpy()

    def features(self, module: Callable[..., Tensor], rows: Rows) -> Tensor:
        return self.preparation.all_outputs(lambda *inputs: module(*self.view(inputs)).flatten(1), rows, self.device)

    def neck_features(self, network: Network, rows: Rows) -> np.ndarray:
        return self.features(lambda *inputs: network(*inputs)[0], rows).numpy()

    def view(self, inputs: Tensors) -> Tensors:
        """A batch as a network sees it when not training."""
        return self.preparation.encoder.views(tuple(to_device(tensor, self.device) for tensor in inputs))[0]

    def augment(self, inputs: Tensors, noise: float) -> Tensors:
        """A batch as a network sees it in training."""
        encoder, inputs = self.preparation.encoder, tuple(to_device(tensor, self.device) for tensor in inputs)
        if not self.recipe.augment:
            return encoder.views(inputs)[0]
        if encoder.frozen and noise:
            bound = noise * 3**0.5  # uniform noise is several times cheaper to draw than Gaussian
            return (torch.empty_like(inputs[0]).uniform_(-bound, bound).add_(inputs[0]),)
        return inputs if encoder.frozen else encoder.augment(inputs)

    @torch.no_grad()
    def _width(self, backbone: nn.Module) -> int:
        inputs = self.view(self.source.rows.take(np.arange(2)))
        try:
            return int(backbone.eval()(*inputs).flatten(1).shape[1])
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(f"The backbone cannot turn these inputs into features: {first_line(error)}") from error
