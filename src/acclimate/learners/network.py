"""A network trained with an adaptation method, or on the source alone."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.preparation import Preparation
from acclimate.learners.base import Predictor
from acclimate.learners.problem import RAW, STANDARDISED, Problem
from acclimate.methods import ALDA, Method
from acclimate.methods.registry import MethodFactory, build_method, method_name
from acclimate.profiles.source import SAME_PROPORTIONS, Alignment, SourceProfile
from acclimate.readers.data import spread
from acclimate.runtime.hardware import seeded
from acclimate.runtime.rows import Rows, Tensors
from acclimate.training.loop import History, Stream
from acclimate.training.network import Neck, Network, settle
from acclimate.training.recipes import Recipe
from acclimate.training.trainer import Labelled, Trainer, Training

_LEAST_ROWS_TO_SETTLE = 32


class Backbones(NamedTuple):
    """What builds the backbone of a saved network."""

    preparation: Preparation
    own: nn.Module | None


class NetworkPredictor(Predictor):
    """A network's probabilities, averaged over the encoder's views of a batch."""

    kind = "network"

    def __init__(self, network: Network, views: Callable[[Tensors], list[Tensors]]) -> None:
        super().__init__()
        self.network, self.views = network.eval(), views

    def forward(self, *inputs: Tensor) -> Tensor:
        logs = [self.network(*view)[1].log_softmax(1) for view in self.views(inputs)]
        return logs[0] if len(logs) == 1 else torch.stack(logs).logsumexp(0)

    def features(self, *inputs: Tensor) -> Tensor:
        return self.network(*self.views(inputs)[0])[0]

    def saved(self) -> dict[str, Any]:
        return {"neck": asdict(self.network.neck_settings), "state": dict(self.network.state_dict())}

    @classmethod
    def restored(cls, saved: dict[str, Any], context: Backbones) -> Self:
        state, backbone = saved["state"], context.preparation.backbone(context.own)
        network = Network(
            backbone,
            state.get("linear.weight", state["head.weight"]).shape[1],
            Neck(**saved["neck"]),
            len(state["head.bias"]),
        )
        network.load_state_dict(state)
        return cls(network.to(memory_format=torch.channels_last), context.preparation.encoder.views)


class OnFeatures(Predictor):
    """A predictor of feature vectors, behind the network that makes them."""

    kind = "on-features"
    arguments = ("network", "head")

    def __init__(self, network: Predictor, head: Predictor) -> None:
        super().__init__()
        self.network, self.head = network, head

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.head(self.network.features(*inputs))

    def features(self, *inputs: Tensor) -> Tensor:
        return self.head.features(self.network.features(*inputs))


def train_source_only(trainer: Trainer, name: str, source: Labelled) -> NetworkPredictor:
    """With the backbone, augmentation and steps that any method gets. A trained classifier stays as it is."""
    network, recipe = trainer.start()
    streams = [Stream(source.rows, recipe.batch_size, source.answers)]
    history = History() if trainer.has_trained_start else trainer.train(name, network, streams, recipe, [])
    trainer.log[name] = Training(history, trainer.apply(network, trainer.shown.rows))
    return NetworkPredictor(network, trainer.preparation.encoder.views)


@dataclass(frozen=True)
class Adapting:
    trainer: Trainer
    method: str | MethodFactory
    per_domain: bool = False
    """Normalise each domain by its own statistics, not by shared ones."""
    proportions: np.ndarray | None = None
    """Draw the source's classes at these proportions, not at their own."""
    self_trained = True

    @property
    def name(self) -> str:
        treatments = ["per-domain"] * self.per_domain + ["reweighted"] * (self.proportions is not None)
        return method_name(self.method) + (f" ({', '.join(treatments)})" if treatments else "")

    @property
    def view(self) -> str:
        return STANDARDISED if self.per_domain else RAW

    @property
    def assumes(self) -> str | None:
        return SAME_PROPORTIONS if self.proportions is None else None

    def fit(self, problem: Problem | None = None) -> NetworkPredictor:
        trainer = self.trainer
        network, recipe = trainer.start()
        with seeded(trainer.seed_for(self.name), trainer.device):
            methods = [
                build_method(self.method, network.head.in_features, trainer.task.n_outputs, recipe.method_settings)
                for _ in trainer.sources
            ]
        # Fixed vectors are normalised once, in front of the network. A backbone has batch normalisation for it.
        profile = problem.profile if problem and self.per_domain and trainer.on_vectors else None
        alignment = None
        if problem and profile:
            proportions = profile.proportions if self.proportions is None else self.proportions
            alignment = profile.alignment(problem.vectors, proportions)
        separate = (self.per_domain or recipe.separate_passes) and bool(network.batch_norms)
        streams = [self._source_stream(source, profile) for source in trainer.sources]
        streams.append(Stream(_moved(trainer.target, alignment), recipe.batch_size))

        history = trainer.train(self.name, network, streams, recipe, methods, separate_domains=separate)
        source_features = trainer.apply(network, trainer.shown.rows)
        if alignment:
            network.absorb(*(torch.from_numpy(part).to(trainer.device) for part in alignment))
        if separate and self.per_domain and len(trainer.target) >= _LEAST_ROWS_TO_SETTLE:
            self._settle(network, recipe)
        trainer.log[self.name] = Training(history, source_features, self._alda_trust(network, methods))
        return NetworkPredictor(network, trainer.preparation.encoder.views)

    def _source_stream(self, source: Labelled, profile: SourceProfile | None) -> Stream:
        """With a `profile`, each of several sources is standardised to it."""
        trainer, rows = self.trainer, source.rows
        own = np.bincount(source.labels, minlength=trainer.task.n_outputs) / len(source.labels)
        if profile and len(trainer.sources) > 1:
            vectors = trainer.outputs(lambda batch: batch, rows.subset(spread(len(rows), trainer.recipe.evidence_rows)))
            rows = _moved(rows, profile.alignment(vectors, own))
        weights = None if self.proportions is None else self.proportions[source.labels] / own[source.labels]
        return Stream(rows, trainer.recipe.batch_size, source.answers, weights)

    def _settle(self, network: Network, recipe: Recipe) -> None:
        """Give batch normalisation the target's statistics, augmented as the batches were that it learnt with."""
        trainer, seed = self.trainer, self.trainer.seed_for(self.name)
        order = np.random.default_rng(seed).permutation(len(trainer.target))[: recipe.evidence_rows]
        batches = np.array_split(order, max(1, len(order) // max(2 * recipe.batch_size, _LEAST_ROWS_TO_SETTLE)))
        with seeded(seed, trainer.device):
            settle(
                network, (trainer.augment(trainer.target.take(rows), recipe) for rows in batches), network.batch_norms
            )

    @torch.no_grad()
    def _alda_trust(self, network: Network, methods: list[Method]) -> np.ndarray | None:
        trainer = self.trainer
        if (alda := next((part for part in methods[0].modules() if isinstance(part, ALDA)), None)) is None:
            return None
        sample = trainer.target.subset(spread(len(trainer.target), 1000))
        features = torch.from_numpy(trainer.apply(network, sample)).to(trainer.device)
        predicted = network.head(features).argmax(1, keepdim=True)
        trust, labels = alda.trust(features).gather(1, predicted)[:, 0].cpu().numpy(), predicted[:, 0].cpu().numpy()
        counts = np.bincount(labels, minlength=trainer.task.n_outputs)
        return np.bincount(labels, trust, len(counts)) / np.where(counts, counts, np.nan)


def _moved(rows: Rows, alignment: Alignment | None) -> Rows:
    if alignment is None:
        return rows
    scale, shift = (torch.from_numpy(part).to(rows.take(np.arange(1))[0].device) for part in alignment)
    return rows.map(lambda vectors: torch.addcmul(shift, vectors, scale))
