"""All that is learnt from the source alone: its best model, and its profile."""

from dataclasses import dataclass

import numpy as np
import torch

from acclimate.learners.base import Calibrated, Predictor
from acclimate.learners.committee import Member, fit_committee, held_out_scores, members_for
from acclimate.learners.linear import Linear, fit_discriminant
from acclimate.learners.network import OnFeatures, train_source_only
from acclimate.profiles.source import SourceProfile
from acclimate.training.folds import splits
from acclimate.training.trainer import Trainer

SOURCE_ONLY = "source-only"
_MOST_ROWS, _MOST_CELLS = 100_000, 16_000_000


@dataclass(frozen=True)
class SourceModel:
    committee: Calibrated
    """A predictor of feature vectors."""
    profile: SourceProfile
    network: Predictor | None
    """What makes those vectors, where no frozen encoder does."""

    def vectors(self, *inputs: torch.Tensor) -> torch.Tensor:
        return inputs[0] if self.network is None else self.network.features(*inputs)

    def on_inputs(self, head: Predictor) -> Predictor:
        """A predictor of feature vectors, as one of prepared inputs."""
        return head if self.network is None else OnFeatures(self.network, head)


def learn_source(trainer: Trainer) -> SourceModel:
    """Nothing here sees the target."""
    return _on_vectors(trainer) if trainer.on_vectors else _on_a_network(trainer)


def source_sample(trainer: Trainer) -> tuple[np.ndarray, np.ndarray]:
    """As many of the source's frozen vectors as the models on them can afford, and their labels."""
    width = trainer.source.rows.take(np.arange(1))[0].shape[1]
    sample = trainer.source.subset(trainer.source.sample(min(_MOST_ROWS, max(2000, _MOST_CELLS // width))))
    return torch.cat([batch[0].cpu() for batch in sample.rows.batches()]).numpy(), sample.labels


def _on_vectors(trainer: Trainer) -> SourceModel:
    vectors, labels = source_sample(trainer)
    folds = splits(vectors, labels, 3, trainer.seed)
    members = members_for(len(labels), trainer.task.n_outputs, tabular=trainer.preparation.encoder.tabular)
    committee = fit_committee(members, vectors, labels, folds, trainer.seed)
    profile = SourceProfile.of(vectors, labels, *folds[0], held_out_scores(committee, vectors, labels))
    return SourceModel(committee.predictor, profile, None)


def _on_a_network(trainer: Trainer) -> SourceModel:
    """Its features flatter the rows that it trained on, so there is one fold: the rows that it never saw."""
    kept, held = trainer.held_out
    network = train_source_only(trainer, SOURCE_ONLY, kept)
    parts = [kept.subset(kept.sample(trainer.recipe.evidence_rows)), held]
    vectors = np.concatenate([trainer.outputs(network.features, part.rows) for part in parts if len(part.labels)])
    labels = np.concatenate([part.labels for part in parts])
    fold = np.arange(len(parts[0].labels)), np.arange(len(parts[0].labels), len(labels))
    head = Linear(*(parameter.detach().cpu().clone() for parameter in network.network.head.parameters()))
    members: list[Member] = [lambda *_: head, fit_discriminant]
    committee = fit_committee(members, vectors, labels, [fold], trainer.seed)
    profile = SourceProfile.of(vectors, labels, *fold, held_out_scores(committee, vectors, labels))
    return SourceModel(committee.predictor, profile, network)
