"""Training candidates from one shared warm-up, and recording what each makes of a sample of the target."""

import copy
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from acclimate import scores
from acclimate.auto.candidates import BASELINE, Candidate
from acclimate.auto.shift import Reference, estimate_shares
from acclimate.errors import InputError, first_line
from acclimate.hardware import seeded
from acclimate.methods import Method
from acclimate.methods.registry import build_method
from acclimate.model import Ensemble, Preparation
from acclimate.network import Network
from acclimate.readers.data import spread
from acclimate.rows import Rows, Tensors, to_device
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.loop import History, Stream, train
from acclimate.training.objective import Objective
from acclimate.training.recipes import Recipe
from acclimate.training.sampling import held_out

SHOWN_ROWS = 350


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    labels: np.ndarray

    def subset(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.rows.subset(chosen), self.labels[chosen])


@dataclass(frozen=True)
class Trained:
    candidate: Candidate
    network: Network
    methods: list[Method]
    history: History
    probabilities: np.ndarray
    """On the target's sample."""
    source_features: np.ndarray
    """The neck's output for the `shown` source rows, before the network took on the target's statistics."""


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
        return self._shares_of(self.source.labels)

    @cached_property
    def sample(self) -> np.ndarray:
        """The target rows that all evidence comes from."""
        return spread(len(self.target), self.recipe.evidence_rows)

    @cached_property
    def held_out(self) -> np.ndarray:
        """The source rows that the warm-up leaves out, so as to be tested on them. Later training has them all."""
        return np.flatnonzero(held_out(self.source.labels, np.random.default_rng(self.seed)))

    @cached_property
    def warmed_up(self) -> Network:
        with seeded(self.seed, self.device):
            backbone = self.preparation.backbone(self.own_backbone).to(self.device)
            network = Network(backbone, self._width(backbone), self.recipe.neck, self.n_classes)
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        kept = self.source.subset(np.setdiff1d(np.arange(len(self.source.labels)), self.held_out))
        recipe = replace(self.recipe, steps=round(self.recipe.steps * self.recipe.warm_up))
        self._train(network, [], [Stream(kept.rows, recipe.batch_size, kept.labels)], 1, recipe, "warm-up", self.seed)
        return network.eval()

    def probabilities(self, network: Network, rows: Rows) -> np.ndarray:
        ensemble = Ensemble([network], self.preparation.encoder.views)
        return self.preparation.all_outputs(ensemble, rows, self.device, "Scoring").softmax(1).numpy()

    def features(self, module: Callable[..., Tensor], rows: Rows) -> Tensor:
        views = self.preparation.encoder.views
        return self.preparation.all_outputs(lambda *inputs: module(*views(inputs)[0]).flatten(1), rows, self.device)

    @cached_property
    def source_sample(self) -> np.ndarray:
        """Source rows of every class, to hold the target against."""
        firsts = np.unique(self.source.labels, return_index=True)[1]
        return np.union1d(spread(len(self.source.labels), self.recipe.evidence_rows), firsts)

    @cached_property
    def shown(self) -> Labelled:
        """The source rows that the report draws."""
        return self.source.subset(spread(len(self.source.labels), SHOWN_ROWS))

    @cached_property
    def reference(self) -> Reference:
        sample = self.source.subset(self.source_sample)
        return Reference(self.vectors(sample.rows), torch.from_numpy(sample.labels), self.n_classes)

    @cached_property
    def target_vectors(self) -> Tensor:
        return self.vectors(self.target.subset(self.sample))

    def vectors(self, rows: Rows) -> Tensor:
        """Rows as the warm-up's backbone sees them: a space that no adaptation has touched."""
        return self.features(self.warmed_up.backbone, rows)

    @torch.no_grad()
    def classify(self, vectors: Tensor) -> Tensor:
        """The warm-up's probabilities for `vectors`."""
        return self.warmed_up.from_vectors(vectors.to(self.device))[1].softmax(1).cpu()

    @cached_property
    def nearest(self) -> np.ndarray:
        return scores.neighbours(self.target_vectors.numpy())

    @cached_property
    def target_shares(self) -> Tensor:
        return estimate_shares(self.reference, self.target_vectors, self.classify, self.nearest)

    def shares_for(self, candidate: Candidate) -> Tensor:
        """The class shares at which a candidate draws source rows."""
        if not candidate.reweight:
            return self.source_shares
        # Small differences are mostly the estimate's own errors, which reweighting would entrench.
        # A briefly trained backbone makes more of them than fixed features do.
        tolerated = 0.05 if self.on_vectors else 0.2
        distance = scores.share_distance(self.source_shares.numpy(), self.target_shares.numpy())
        return self.source_shares.lerp(self.target_shares, float(np.clip((distance - tolerated) / 0.3, 0, 0.95)))

    def run(self, candidate: Candidate) -> Trained:
        """Train on from the warm-up."""
        network, size = copy.deepcopy(self.warmed_up), self.recipe.batch_size
        seed = zlib.crc32(f"{self.seed} {candidate.name}".encode())
        with seeded(seed, self.device):
            methods = [self.build(candidate) for _ in self.sources if candidate.method is not None]
        shares = self.shares_for(candidate)
        align = candidate.per_domain and self.on_vectors
        alignment = self.reference.alignment(self.target_vectors, shares) if align else None

        streams = []
        for source in self.sources:
            own_shares, rows = self._shares_of(source.labels), source.rows
            if align and len(self.sources) > 1:
                vectors = self.vectors(rows.subset(spread(len(rows), self.recipe.evidence_rows)))
                rows = _moved(rows, self.reference.alignment(vectors, own_shares))
            weights = (shares / own_shares).numpy()[source.labels] if candidate.reweight else None
            streams.append(Stream(rows, size, source.labels, weights))
        if self.anchors and methods:
            streams.append(Stream(_moved(self.anchors.rows, alignment), max(size // 2, 2), self.anchors.labels))
        if methods:
            streams.append(Stream(_moved(self.target, alignment), size))

        separate = candidate.per_domain and bool(network.batch_norms)
        history = self._train(network, methods, streams, len(self.sources), self.recipe, candidate.name, seed, separate)
        source_features = self.neck_features(network, self.shown.rows)
        if alignment:
            network.absorb(*(part.to(self.device) for part in alignment))
        if separate and len(self.target) >= 32:
            order = np.random.default_rng(seed).permutation(self.sample)
            parts = np.array_split(order, max(1, len(order) // (2 * size)))
            network.settle(self._first_view(self.target.take(rows)) for rows in parts)
        probabilities = self.probabilities(network, self.target.subset(self.sample))
        return Trained(candidate, network, methods, history, probabilities, source_features)

    def warm_up_as_candidate(self) -> Trained:
        network = self.warmed_up
        probabilities = self.classify(self.target_vectors).numpy()
        return Trained(BASELINE, network, [], History(), probabilities, self.neck_features(network, self.shown.rows))

    def neck_features(self, network: Network, rows: Rows) -> np.ndarray:
        return self.features(lambda *inputs: network(*inputs)[0], rows).numpy()

    def build(self, candidate: Candidate) -> Method:
        assert candidate.method is not None
        return build_method(candidate.method, self.recipe.neck.width, self.n_classes, self.recipe.method_settings)

    def _train(
        self,
        network: Network,
        methods: list[Method],
        streams: list[Stream],
        n_sources: int,
        recipe: Recipe,
        name: str,
        seed: int,
        separate: bool = False,
    ) -> History:
        objective = Objective(
            network, methods, n_sources, label_smoothing=recipe.label_smoothing, separate_domains=separate
        )
        return train(objective.to(self.device), streams, recipe, self._augment, seed, self.checkpoints, name)

    def _augment(self, inputs: Tensors) -> Tensors:
        if self.recipe.noise:
            # Uniform noise is several times cheaper to draw than Gaussian.
            bound = self.recipe.noise * 3**0.5
            return (torch.empty_like(inputs[0]).uniform_(-bound, bound).add_(inputs[0]),)
        return self.preparation.encoder.augment(inputs) if self.recipe.augment else inputs

    def _first_view(self, inputs: Tensors) -> Tensors:
        return self.preparation.encoder.views(tuple(to_device(tensor, self.device) for tensor in inputs))[0]

    @torch.no_grad()
    def _width(self, backbone: nn.Module) -> int:
        inputs = self._first_view(self.source.rows.take(np.arange(2)))
        try:
            return int(backbone.eval()(*inputs).flatten(1).shape[1])
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(
                f"The backbone cannot turn these inputs into a tensor of features: {first_line(error)}"
            ) from error

    def _shares_of(self, labels: np.ndarray) -> Tensor:
        return torch.from_numpy(labels).bincount(minlength=self.n_classes) / len(labels)


def _moved(rows: Rows, alignment: tuple[Tensor, Tensor] | None) -> Rows:
    if alignment is None:
        return rows
    scale, shift = (part.to(rows.take(np.arange(1))[0].device) for part in alignment)
    return rows.map(lambda vectors: torch.addcmul(shift, vectors, scale))
